// Discrete Fourier transforms. They compute in doubles, so that a quiet bin is not lost beside a
// loud one.
#include <algorithm>
#include <bit>
#include <complex>
#include <kissfft.hh>
#include <numbers>

#include "engine/base/thread_pool.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

using Complex = std::complex<double>;

// One transform cannot yield. This length takes some tens of milliseconds.
constexpr int64_t kMaxLength = 1 << 20;

Result<Tensor> NewComplex(const OpCall& call, int64_t count) {
  return call.New(ElementType::kFloat64, {count, 2});
}

// KISS FFT is quick, and safe to share between threads, for the factors 2, 3 and 5.
bool HasSmallFactors(int64_t length) {
  for (const int factor : {2, 3, 5}) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

// The forward transform of one length. With a large prime factor it uses Bluestein's algorithm: a
// convolution with a chirp, by transforms of a power of two.
class Fourier {
 public:
  static Result<Fourier> Of(const OpCall& call, int64_t length) {
    const bool direct = length > 1 && HasSmallFactors(length);
    const int64_t padded = direct ? length : std::bit_ceil<uint64_t>(2 * length);
    // The library keeps as many twiddle factors on the heap, which this tensor accounts for.
    HEARTH_ASSIGN(Tensor twiddles, NewComplex(call, padded));
    Fourier fourier(length, padded, std::move(twiddles));
    if (direct) return fourier;
    HEARTH_ASSIGN(fourier.chirp_, NewComplex(call, length));
    HEARTH_ASSIGN(fourier.filter_, NewComplex(call, padded));
    HEARTH_ASSIGN(const Tensor taps, Filled(call, ElementType::kFloat64, {padded, 2}, 0));
    for (int64_t at = 0; at < length; ++at) {
      const auto half_turns = static_cast<double>(at * at % (2 * length));
      const Complex turn =
          std::polar(1.0, -std::numbers::pi * half_turns / static_cast<double>(length));
      fourier.chirp_.data<Complex>()[at] = turn;
      taps.data<Complex>()[at] = taps.data<Complex>()[(padded - at) % padded] =
          std::conj(turn) / static_cast<double>(padded);
    }
    fourier.fft_.transform(taps.data<Complex>(), fourier.filter_.data<Complex>());
    return fourier;
  }

  // The elements that each of Run's arrays needs.
  int64_t room() const { return padded_; }

  // Overwrites `signal`.
  void Run(Complex* signal, Complex* spectrum) const {
    if (!chirp_.present()) return fft_.transform(signal, spectrum);
    const Complex* chirp = chirp_.data<Complex>();
    for (int64_t at = 0; at < length_; ++at) signal[at] *= chirp[at];
    std::fill(signal + length_, signal + padded_, 0);
    fft_.transform(signal, spectrum);
    for (int64_t at = 0; at < padded_; ++at) {
      signal[at] = std::conj(spectrum[at] * filter_.data<Complex>()[at]);
    }
    fft_.transform(signal, spectrum);
    for (int64_t at = 0; at < length_; ++at) spectrum[at] = std::conj(spectrum[at]) * chirp[at];
  }

 private:
  Fourier(int64_t length, int64_t padded, Tensor twiddles)
      : length_(length), padded_(padded), twiddles_(std::move(twiddles)), fft_(padded, false) {}

  int64_t length_, padded_;
  Tensor twiddles_, chirp_, filter_;
  kissfft<double> fft_;
};

// Transforms `rows` signals of `length`. `read(row, signal)` provides each, and
// `write(row, spectrum)` takes its result.
Status TransformRows(const OpCall& call, int64_t rows, int64_t length,
                     FunctionRef<void(int64_t, Complex*)> read,
                     FunctionRef<void(int64_t, const Complex*)> write) {
  constexpr int64_t kTaskSamples = 4096;
  HEARTH_ASSIGN(const Fourier fourier, Fourier::Of(call, length));
  HEARTH_ASSIGN(const Tensor scratch,
                NewComplex(call, 2 * fourier.room() * call.threads().threads()));
  const int64_t task_rows = CeilDiv(kTaskSamples, length);
  call.ForTasks(CeilDiv(rows, task_rows), [&](int64_t task, int thread) {
    Complex* signal = scratch.data<Complex>() + 2 * fourier.room() * thread;
    for (int64_t row = task * task_rows; row < std::min(rows, (task + 1) * task_rows); ++row) {
      read(row, signal);
      fourier.Run(signal, signal + fourier.room());
      write(row, signal + fourier.room());
    }
  });
  return {};
}

Status CheckLength(int64_t length) {
  HEARTH_REQUIRE(length > 0 && length <= kMaxLength,
                 "its transform has {} points, and must have 1 to {}", length, kMaxLength);
  return {};
}

// The last axis of a signal has the real part, and perhaps the imaginary one.
bool IsSignal(const Tensor& x) { return x.rank() >= 2 && (x.dim(-1) == 1 || x.dim(-1) == 2); }

Complex SampleAt(const Tensor& doubles, int64_t index) {
  return doubles.dim(-1) == 2 ? doubles.data<Complex>()[index] : doubles.data<double>()[index];
}

Status Dft(OpCall& call) {
  const Tensor& given = call.in(0);
  HEARTH_REQUIRE(IsSignal(given), "{} is not a signal", Describe(given.shape()));
  for (const size_t input : {1, 2}) {
    if (call.has(input)) HEARTH_TRY(Reshape(call.in(input), {}));
  }
  const int64_t usual_axis = call.node().Int("axis", call.node().opset < 20 ? 1 : -2);
  HEARTH_ASSIGN(const int axis,
                CheckAxis(call.has(2) ? call.in(2).Int() : usual_axis, given.rank()));
  HEARTH_REQUIRE(axis < given.rank() - 1, "its axis is the one of the complex parts");
  const bool inverse = call.node().Int("inverse", 0) != 0;
  const bool onesided = call.node().Int("onesided", 0) != 0;
  HEARTH_REQUIRE(!onesided || given.dim(-1) == (inverse ? 2 : 1), "with onesided, it takes {}",
                 inverse ? "a complex spectrum" : "a real signal");
  const bool mirrors = inverse && onesided;
  const int64_t size = given.dim(axis);
  const int64_t length = call.has(1) ? call.in(1).Int() : mirrors ? 2 * (size - 1) : size;
  HEARTH_TRY(CheckLength(length));

  const int64_t kept = onesided && !inverse ? length / 2 + 1 : length;
  Shape shape = given.shape();
  shape[axis] = kept;
  shape.back() = mirrors ? 1 : 2;
  HEARTH_ASSIGN(const Tensor x, Convert(call, given, ElementType::kFloat64));
  HEARTH_ASSIGN(const Tensor y, call.New(x.type(), shape));
  if (y.data() == nullptr) return call.Give(Convert(call, y, given.type()));

  // The inverse is the conjugate of the conjugate's forward transform.
  const int64_t stride = Extent(shape, axis + 1, y.rank() - 1);
  const auto read = [&](int64_t row, Complex* signal) {
    for (int64_t at = 0; at < length; ++at) {
      const int64_t from = mirrors ? std::min(at, length - at) : at;
      const Complex sample =
          from < size ? SampleAt(x, (row / stride * size + from) * stride + row % stride) : 0;
      signal[at] = inverse && from == at ? std::conj(sample) : sample;
    }
  };
  const auto write = [&](int64_t row, const Complex* spectrum) {
    for (int64_t at = 0; at < kept; ++at) {
      const Complex value =
          inverse ? std::conj(spectrum[at]) / static_cast<double>(length) : spectrum[at];
      const int64_t to = (row / stride * kept + at) * stride + row % stride;
      if (mirrors) {
        y.data<double>()[to] = value.real();
      } else {
        y.data<Complex>()[to] = value;
      }
    }
  };
  HEARTH_TRY(TransformRows(call, Extent(shape, 0, axis) * stride, length, read, write));
  return call.Give(Convert(call, y, given.type()));
}

Status Stft(OpCall& call) {
  Tensor given = call.in(0);
  if (given.rank() == 2) given = given.WithShape(Join(given.shape(), {1}));
  HEARTH_REQUIRE(given.rank() == 3 && IsSignal(given) && call.in(1).size() == 1,
                 "{} is not a signal, or its step is not a number", Describe(given.shape()));
  const int64_t samples = given.dim(1), step = call.in(1).Int();
  const int64_t length = call.has(2)              ? call.in(2).size()
                         : call.in(3).size() == 1 ? call.in(3).Int()
                                                  : samples;
  HEARTH_REQUIRE(step > 0 && length > 0 && length <= samples, "frames of {} every {} do not fit {}",
                 length, step, Describe(given.shape()));
  HEARTH_TRY(CheckLength(length));
  const int64_t bins = call.node().Int("onesided", 1) != 0 ? length / 2 + 1 : length;
  const int64_t frames = (samples - length) / step + 1;
  HEARTH_ASSIGN(const Tensor x, Convert(call, given, ElementType::kFloat64));
  HEARTH_ASSIGN(const Tensor window, call.has(2) ? Convert(call, call.in(2), x.type())
                                                 : Filled(call, x.type(), {length}, 1));
  HEARTH_ASSIGN(const Tensor y, call.New(x.type(), {x.dim(0), frames, bins, 2}));
  const auto read = [&](int64_t row, Complex* signal) {
    const int64_t first = row / frames * samples + row % frames * step;
    for (int64_t at = 0; at < length; ++at) {
      signal[at] = SampleAt(x, first + at) * window.data<double>()[at];
    }
  };
  const auto write = [&](int64_t row, const Complex* spectrum) {
    std::copy_n(spectrum, bins, y.data<Complex>() + row * bins);
  };
  if (y.data() != nullptr) HEARTH_TRY(TransformRows(call, x.dim(0) * frames, length, read, write));
  return call.Give(Convert(call, y, given.type()));
}

constexpr OpSpec kSignalOps[] = {
    {"DFT", 17, "F I?$ I?$", 1, "axis inverse onesided", Dft},
    {"STFT", 17, "F I$ F? I?$", 1, "onesided", Stft},
};

}  // namespace

std::span<const OpSpec> SignalOps() { return kSignalOps; }

}  // namespace hearth
