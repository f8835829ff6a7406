#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <numeric>

#include "engine/model/model.h"
#include "tests/support/tiny_package.h"

namespace {
std::atomic<int> allocations = 0;
}

// Every form that the standard library pairs with the deletes below is replaced.
[[gnu::noinline]] void* operator new(size_t size, const std::nothrow_t&) noexcept {
  ++allocations;
  return std::malloc(size);
}
[[gnu::noinline]] void* operator new(size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace hearth {
namespace {

class ExecutorTest : public testing::Test {
 protected:
  ExecutorTest() { std::iota(tokens_.begin(), tokens_.end(), 0); }

  Result<std::span<float>> Step(KvSequence& sequence, int count, int logit_rows = 1) {
    const StepEntry entry{&sequence, std::span(tokens_).subspan(sequence.size(), count),
                          logit_rows};
    return decoder_->Step({&entry, 1});
  }

  static std::vector<float> Copy(std::span<float> logits) { return {logits.begin(), logits.end()}; }

  TempDir dir_;
  ThreadPool threads_{2};
  PagePool pages_;
  std::unique_ptr<Decoder> decoder_ = Must(
      CreateDecoder(Must(Model::Load(ConvertTinyModel(dir_, Quantization::kQ4))), threads_, {}));
  KvSequence sequence_{pages_, decoder_->layout()};
  std::vector<TokenId> tokens_ = std::vector<TokenId>(320);
};

TEST_F(ExecutorTest, AStepAllocatesNothing) {
  Must(sequence_.Reserve(100));
  const int before = allocations;
  const bool stepped = Step(sequence_, 70) && Step(sequence_, 1) && Step(sequence_, 4, 4);
  EXPECT_EQ(allocations, before);
  EXPECT_TRUE(stepped);
}

TEST_F(ExecutorTest, AForkThatWasRewoundEqualsAColdRun) {
  const std::vector<float> cold = Copy(Must(Step(sequence_, 50)));
  Must(Step(sequence_, 20, 0));
  KvSequence fork = sequence_;
  fork.Rewind(41);
  EXPECT_EQ(Copy(Must(Step(fork, 9))), cold);
}

TEST_F(ExecutorTest, RefusesWhatDoesNotFit) {
  EXPECT_EQ(Step(sequence_, 0, 0).error().code, ErrorCode::kInvalidArgument);
  EXPECT_EQ(Step(sequence_, 17, 17).error().code, ErrorCode::kInvalidArgument);
  tokens_[0] = 320;
  EXPECT_EQ(MessageOf(Step(sequence_, 1)), "token 320 is outside the vocabulary of 320");
  EXPECT_EQ(sequence_.size(), 0);
  tokens_[0] = 0;
  EXPECT_EQ(Step(sequence_, 129).error().code, ErrorCode::kInvalidArgument);
  Must(Step(sequence_, 128));
  Must(Step(sequence_, 128));
  EXPECT_EQ(MessageOf(Step(sequence_, 1)), "257 tokens do not fit the model's context of 256");
  KvSequence foreign(pages_, {64});
  EXPECT_EQ(MessageOf(Step(foreign, 1)), "the KV pages are another model's");
}

}  // namespace
}  // namespace hearth
