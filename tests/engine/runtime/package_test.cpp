#include "engine/package/package.h"

#include <gmock/gmock.h>

#include <random>

#include "engine/runtime/model.h"
#include "tests/engine/runtime/tiny_package.h"

namespace hearth {
namespace {

using testing::HasSubstr;

class PackageTest : public testing::Test {
 protected:
  Result<std::shared_ptr<const Model>> Load(const std::string& bytes) {
    return Model::Load(dir_.Write("changed.hearth", bytes));
  }

  std::string With(size_t offset, char byte) {
    std::string bytes = bytes_;
    bytes[offset] = byte;
    return bytes;
  }

  std::string Renamed(const std::string& from, const std::string& to) {
    return std::string(bytes_).replace(bytes_.find(from), from.size(), to);
  }

  TempDir dir_;
  Path path_ = ConvertTinyModel(dir_, Quantization::kQ4);
  std::string bytes_ = Must(ReadFile(path_));
};

TEST_F(PackageTest, ConvertingTwiceGivesTheSameBytes) {
  EXPECT_TRUE(Must(ReadFile(ConvertTinyModel(dir_, Quantization::kQ4))) == bytes_);
}

TEST_F(PackageTest, NamesWhatIsWrongWithAFile) {
  EXPECT_THAT(MessageOf(Model::Load(dir_.path() / "absent")), HasSubstr("No such file"));
  EXPECT_THAT(MessageOf(Load("")), HasSubstr("empty"));
  EXPECT_THAT(MessageOf(Load("GGUF and so on")), HasSubstr("not a Hearth package"));
  for (const size_t size : {size_t{4}, size_t{63}, size_t{64}, bytes_.size() - 1}) {
    EXPECT_THAT(MessageOf(Load(bytes_.substr(0, size))), HasSubstr("truncated"));
  }
  EXPECT_THAT(MessageOf(Load(bytes_ + "x")), HasSubstr("damaged"));
  EXPECT_THAT(MessageOf(Load(With(offsetof(PackageHeader, version), 2))), HasSubstr("too new"));
  EXPECT_THAT(MessageOf(Load(With(offsetof(PackageHeader, version), 0))), HasSubstr("too old"));
  EXPECT_THAT(MessageOf(Load(Renamed("hearth.Rotary", "hearth.Future"))),
              HasSubstr("(hearth.Future): this operator needs a newer Hearth"));
}

TEST_F(PackageTest, TheHashFindsOneChangedWeight) {
  Must(Must(Load(bytes_))->VerifyContent());
  const size_t weight = bytes_.size() - 1000;
  const auto model = Must(Load(With(weight, static_cast<char>(bytes_[weight] ^ 1))));
  EXPECT_THAT(MessageOf(model->VerifyContent()), HasSubstr("does not match its hash"));
}

TEST_F(PackageTest, DamagedMetadataIsRefusedOrRunsWithinBounds) {
  const uint64_t end = sizeof(PackageHeader) + Must(Package::Open(path_)).header().metadata_bytes;
  std::mt19937 random(1);
  ThreadPool threads(1);
  PagePool pages;
  int refused = 0;
  constexpr int kTrials = 1500;
  for (int trial = 0; trial < kTrials; ++trial) {
    const size_t offset = random() % end;
    const auto model = Load(With(offset, static_cast<char>(bytes_[offset] ^ 1 << random() % 8)));
    if (!model) {
      ++refused;
      continue;
    }
    const auto decoder = Must(CreateDecoder(*model, threads, {.step_rows = 8}));
    KvSequence sequence(pages, decoder->page_bytes());
    const std::vector<TokenId> tokens(std::min(6, decoder->limits().context_length), 5);
    const StepEntry entry{&sequence, tokens, 1};
    EXPECT_EQ(Must(decoder->Step({&entry, 1})).size(), decoder->limits().vocabulary_size);
  }
  EXPECT_GT(refused, kTrials / 10);
}

}  // namespace
}  // namespace hearth
