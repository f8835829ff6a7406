#include "engine/package/package.h"

#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "engine/model/model.h"
#include "engine/text/text_model.h"
#include "tests/support/resealed.h"
#include "tests/support/tiny_package.h"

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

  Result<std::vector<float>> Logits(const std::shared_ptr<const Model>& model) {
    HEARTH_ASSIGN(const auto decoder, CreateDecoder(model, threads_, {.step_rows = 8}));
    KvSequence sequence(pages_, decoder->layout());
    const std::vector<TokenId> tokens = {5, 6, 7};
    const StepEntry entry{&sequence, tokens, 1};
    HEARTH_ASSIGN(const std::span<float> logits, decoder->Step({&entry, 1}));
    return std::vector(logits.begin(), logits.end());
  }

  ThreadPool threads_{1};
  PagePool pages_;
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
  EXPECT_THAT(MessageOf(Load(With(offsetof(PackageHeader, version), 3))), HasSubstr("too new"));
  EXPECT_THAT(MessageOf(Load(With(offsetof(PackageHeader, version), 0))), HasSubstr("too old"));
  EXPECT_THAT(MessageOf(Load(Resealed(Renamed("hearth.Rotary", "hearth.Future")))),
              HasSubstr("(hearth.Future): this operator needs a newer Hearth"));
}

TEST_F(PackageTest, TheHashFindsOneChangedWeight) {
  Must(Must(Load(bytes_))->package().VerifyContent());
  const size_t weight = bytes_.size() - 1000;
  const auto model = Must(Load(With(weight, static_cast<char>(bytes_[weight] ^ 1))));
  EXPECT_THAT(MessageOf(model->package().VerifyContent()), HasSubstr("does not match its hash"));
}

TEST_F(PackageTest, NoChangedBitChangesAnAnswer) {
  const std::vector<float> expected = Must(Logits(Must(Load(bytes_))));
  std::mt19937 random(1);
  for (const std::string& sound : {bytes_, Resealed(bytes_)}) {
    int refused = 0;
    constexpr int kTrials = 300;
    for (size_t trial = 0; trial < kTrials; ++trial) {
      std::string bytes = sound;
      char& byte = bytes[trial < sizeof(PackageHeader) ? trial : random() % bytes.size()];
      byte = static_cast<char>(byte ^ 1 << random() % 8);
      const auto logits = Load(bytes).and_then([&](const auto& model) { return Logits(model); });
      ASSERT_TRUE(!logits || *logits == expected) << "at " << &byte - bytes.data();
      refused += logits ? 0 : 1;
    }
    EXPECT_GT(refused, kTrials * 9 / 10) << "only padding and unused bytes may go unnoticed";
  }
}

TEST_F(PackageTest, WeightsAreVerifiedAgainAfterTheirPagesWereReleased) {
  const auto model = Must(Model::Load(path_));
  Must(Logits(model));
  model->package().ReleasePages();
  const auto time = last_write_time(path_);
  const size_t weight = model->package().header().weights_offset;
  std::fstream(path_)
      .seekp(static_cast<std::streamoff>(weight))
      .put(static_cast<char>(~bytes_[weight]));
  last_write_time(path_, time);
  EXPECT_THAT(MessageOf(Logits(model)), HasSubstr("damaged"));
}

// As a bad sector does, this makes a read fail although the file looks as it did.
TEST_F(PackageTest, AReadThatFailsIsAnErrorAndSparesTheTokenizer) {
  const auto model = Must(Model::Load(path_));
  const auto tokens = Must(model->text()->EncodeText("Hello there", true));
  Must(Logits(model));
  const auto time = last_write_time(path_);
  resize_file(path_, 0);
  EXPECT_THAT(MessageOf(Logits(model)), HasSubstr("cut short"));
  EXPECT_EQ(Must(model->text()->EncodeText("Hello there", true)), tokens);
  resize_file(path_, bytes_.size());
  last_write_time(path_, time);
  EXPECT_THAT(MessageOf(Logits(model)), HasSubstr("could not be read"));
}

TEST_F(PackageTest, ABusErrorOutsideAPackageStillEndsTheProcess) {
  const auto model = Must(Model::Load(path_));
  const Path other = dir_.Write("other", "text");
  const MappedFile mapped = Must(MappedFile::Open(other));
  resize_file(other, 0);
  GTEST_FLAG_SET(death_test_style, "fast");
  EXPECT_DEATH(std::putchar(static_cast<int>(mapped.bytes()[0])), "");
}

TEST_F(PackageTest, DamagedMetadataIsRefusedOrRunsWithinBounds) {
  const uint64_t end = sizeof(PackageHeader) + Must(Package::Open(path_))->header().metadata_bytes;
  std::mt19937 random(1);
  int refused = 0;
  constexpr int kTrials = 1500;
  for (int trial = 0; trial < kTrials; ++trial) {
    const size_t offset = random() % end;
    const auto model =
        Load(Resealed(With(offset, static_cast<char>(bytes_[offset] ^ 1 << random() % 8))));
    if (!model) {
      ++refused;
      continue;
    }
    const auto decoder = Must(CreateDecoder(*model, threads_, {.step_rows = 8}));
    KvSequence sequence(pages_, decoder->layout());
    const std::vector<TokenId> tokens(std::min(6, decoder->limits().context_length), 5);
    const StepEntry entry{&sequence, tokens, 1};
    EXPECT_EQ(Must(decoder->Step({&entry, 1})).size(), decoder->limits().vocabulary_size);
  }
  EXPECT_GT(refused, kTrials / 10);
}

}  // namespace
}  // namespace hearth
