// Products of two tensors. Float32 goes to oneDNN, a block of the result at a time.
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <atomic>

#include "engine/base/thread_pool.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

// Declared here because clang-tidy cannot parse GCC's omp.h.
extern "C" void omp_set_num_threads(int);

namespace hearth {
namespace {

// A node yields only between parts, so one takes some tens of milliseconds. With fewer rows or
// columns than this, packing the other side would cost more than the product.
constexpr int64_t kMostPartProducts = 1 << 30;
constexpr int64_t kFewestPartLines = 128;
// How many times slower than oneDNN the loop for the other types is.
constexpr int64_t kPlainLoopSlowdown = 64;

// Part of out[m][n] = a[m][k] * b[k][n], or b[n][k] if `transposed`.
struct Block {
  int64_t rows, columns;  // Of the part.
  int64_t n, k;
  bool transposed;
};

template <class T>
bool MultiplyBlock(const Block& block, const T* a, const T* b, T* out) {
  const auto [rows, columns, n, k, transposed] = block;
  if constexpr (std::is_same_v<T, float>) {
    // A setting of the calling thread. Without it oneDNN starts an OpenMP team beside our pool.
    omp_set_num_threads(1);
    return dnnl_sgemm('N', transposed ? 'T' : 'N', rows, columns, k, 1, a, k, b, transposed ? k : n,
                      0, out, n) == dnnl_success;
  }
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  for (int64_t row = 0; row < rows; ++row, a += k, out += n) {
    std::fill_n(out, columns, T{});
    for (int64_t i = 0; i < k; ++i) {
      const auto factor = static_cast<Wrapping>(a[i]);
      for (int64_t column = 0; column < columns; ++column) {
        const T weight = b[transposed ? column * k + i : i * n + column];
        out[column] = static_cast<T>(out[column] + factor * weight);
      }
    }
  }
  return true;
}

// oneDNN generates its code at the first product, and crashes if it cannot map the memory for that.
Status CheckRoomForGeneratedCode(const OpCall& call) {
  constexpr size_t kCodeBytes = 8 << 20;
  static std::atomic<bool> has_had_room = false;
  if (!has_had_room) HEARTH_TRY(Buffer::Allocate(kCodeBytes, call.relief()));
  has_had_room = true;
  return {};
}

// All three have the same wide type, and `y` is not empty.
Status MultiplyInto(const OpCall& call, const Tensor& a, const Tensor& b, bool transposed,
                    const Tensor& y) {
  const Shape batch = Dimensions(y.shape(), 0, y.rank() - 2);
  const Strides a_strides = BroadcastStrides(Dimensions(a.shape(), 0, a.rank() - 2), batch);
  const Strides b_strides = BroadcastStrides(Dimensions(b.shape(), 0, b.rank() - 2), batch);
  const int64_t k = a.dim(-1), n = y.dim(-1);
  // With one right side, the whole batch is one product.
  const int64_t m = b.size() == k * n ? y.size() / n : y.dim(-2);
  const int64_t products = y.size() / (m * n);
  // oneDNN packs both sides in every call, so the longer one is cut, into few parts.
  const int64_t longer = std::max(m, n);
  const int64_t shared = CeilDiv(longer, CeilDiv<int64_t>(call.threads().threads(), products));
  const int64_t lines = kMostPartProducts / std::min(m, n) / k;
  const int64_t part = y.type() == ElementType::kFloat32
                           ? RoundUp(std::min(shared, std::max(kFewestPartLines, lines)), 16)
                           : std::min(shared, 1 + lines / kPlainLoopSlowdown);
  const int64_t parts = CeilDiv(longer, part);
  if (y.type() == ElementType::kFloat32) HEARTH_TRY(CheckRoomForGeneratedCode(call));
  std::atomic<bool> failed = false;
  VisitWide(y.type(), [&]<class T>(T) {
    const int64_t cost =
        std::min<int64_t>(m * n / parts, 1 << 20) * std::min<int64_t>(k, 1 << 20) / 16;
    call.ForRanges(products * parts, cost, [&](int64_t first, int64_t end) {
      for (int64_t task = first; task < end; ++task) {
        const int64_t product = task / parts, start = task % parts * part;
        const int64_t row = m >= n ? start : 0, column = start - row;
        const int64_t count = std::min(part, longer - start);
        if (!MultiplyBlock<T>({m >= n ? count : m, m >= n ? n : count, n, k, transposed},
                              a.data<T>() + (OffsetOf(product, batch, a_strides) * m + row) * k,
                              b.data<T>() + OffsetOf(product, batch, b_strides) * k * n +
                                  column * (transposed ? k : 1),
                              y.data<T>() + (product * m + row) * n + column)) {
          failed = true;
        }
      }
    });
  });
  if (failed) return Fail(ErrorCode::kResourceExhausted, "oneDNN could not multiply");
  return {};
}

Status MatMulInputs(OpCall& call) { return call.Give(MatMul(call, call.in(0), call.in(1))); }

Status Gemm(OpCall& call) {
  const NodeInfo& node = call.node();
  Tensor a = call.in(0);
  // From this opset on, the left side may have any rank.
  constexpr int kBatchedOpset = 29;
  const bool left_fits = a.rank() == 2 || node.opset >= kBatchedOpset;
  HEARTH_REQUIRE(node.op != "Gemm" || (left_fits && call.in(1).rank() == 2),
                 "{} and {} are not both matrices", Describe(a.shape()),
                 Describe(call.in(1).shape()));
  if (node.Int("transA", 0) != 0 && a.rank() > 1) {
    HEARTH_ASSIGN(a, SwapAxes(call, a, -1, -2));
  }
  HEARTH_ASSIGN(const Tensor product, MatMul(call, a, call.in(1), node.Int("transB", 0) != 0));
  HEARTH_ASSIGN(const Tensor scaled, Scale(call, product, node.Float("alpha", 1)));
  if (!call.has(2) || node.Float("beta", 1) == 0) return call.Give(scaled);
  HEARTH_ASSIGN(const Tensor bias, Scale(call, call.in(2), node.Float("beta", 1)));
  return call.Give(Add(call, scaled, bias));
}

Status MatMulInteger(OpCall& call) {
  Tensor a_zero = call.in(2);
  if (a_zero.rank() == 1 && a_zero.size() > 1) a_zero = a_zero.WithShape({a_zero.size(), 1});
  HEARTH_ASSIGN(const Tensor a, CenterBytes(call, call.in(0), a_zero));
  HEARTH_ASSIGN(const Tensor b, CenterBytes(call, call.in(1), call.in(3)));
  return call.Give(MatMulOfBytes(call, a, b));
}

constexpr OpSpec kMatMulOps[] = {
    {"Gemm", 7, "N N N?", 1, "alpha beta transA transB", Gemm},
    {"MatMul", 1, "N N", 1, "", MatMulInputs},
    {"MatMulInteger", 10, "A A A? A?", 1, "", MatMulInteger},
    {"com.microsoft.FusedMatMul", 1, "F F", 1, "alpha transA transB transBatchA=0 transBatchB=0",
     Gemm},
};

}  // namespace

std::span<const OpSpec> MatMulOps() { return kMatMulOps; }

Result<Tensor> MatMul(const OpCall& call, const Tensor& a, const Tensor& b, bool transposed) {
  HEARTH_REQUIRE(a.rank() > 0 && b.rank() > 0, "it multiplies a scalar as a matrix");
  transposed = transposed || b.rank() == 1;
  const auto matrices = [&](const Tensor& x) {
    return Convert(call, x.rank() == 1 ? x.WithShape({1, x.size()}) : x, WideType(a.type()));
  };
  HEARTH_ASSIGN(const Tensor left, matrices(a));
  HEARTH_ASSIGN(const Tensor right, matrices(b));
  HEARTH_REQUIRE(left.dim(-1) == right.dim(transposed ? -1 : -2), "{} and {} do not multiply",
                 Describe(a.shape()), Describe(b.shape()));
  HEARTH_ASSIGN(Shape shape, Broadcast(Dimensions(left.shape(), 0, left.rank() - 2),
                                       Dimensions(right.shape(), 0, right.rank() - 2)));
  shape = Join(shape, {left.dim(-2), right.dim(transposed ? -2 : -1)});
  HEARTH_ASSIGN(const Tensor y, left.dim(-1) == 0 ? Filled(call, left.type(), shape, 0)
                                                  : call.New(left.type(), shape));
  if (y.data() != nullptr && left.dim(-1) > 0) {
    HEARTH_TRY(MultiplyInto(call, left, right, transposed, y));
  }
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return Convert(call, y.WithShape(shape), a.type());
}

Result<Tensor> CenterBytes(const OpCall& call, const Tensor& x, const Tensor& zero) {
  HEARTH_REQUIRE(BitsOf(x.type()) == 8, "it takes 8-bit integers, not {}", Name(x.type()));
  HEARTH_ASSIGN(const Tensor floats, Convert(call, x, ElementType::kFloat32));
  return zero.present() ? Subtract(call, floats, zero) : floats;
}

Result<Tensor> MatMulOfBytes(const OpCall& call, const Tensor& a, const Tensor& b) {
  // So many products of up to 255 by 255 add up exactly in a float.
  constexpr int64_t kExactDepth = 256;
  HEARTH_REQUIRE(a.rank() > 0 && b.rank() > 0 && a.dim(-1) == b.dim(std::max(b.rank() - 2, 0)),
                 "{} and {} do not multiply", Describe(a.shape()), Describe(b.shape()));
  const int64_t depth = a.dim(-1);
  Tensor sum;
  for (int64_t first = 0; !sum.present() || (first < depth && !call.dry()); first += kExactDepth) {
    const int64_t count = std::min(kExactDepth, depth - first);
    HEARTH_ASSIGN(const Tensor left, Narrow(call, a, a.rank() - 1, first, count));
    HEARTH_ASSIGN(const Tensor right, Narrow(call, b, std::max(b.rank() - 2, 0), first, count));
    HEARTH_ASSIGN(const Tensor part, MatMul(call, left, right));
    HEARTH_ASSIGN(
        sum, sum.present() ? Add(call, sum, part) : Convert(call, part, ElementType::kFloat64));
  }
  return Convert(call, sum, ElementType::kInt32);
}

}  // namespace hearth
