#include "daemon/registry/scrubbing_vfs.h"

#include <sqlite3.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <span>
#include <vector>

// The offsets and types here are those of https://www.sqlite.org/fileformat2.html.
namespace hearth {
namespace {

constexpr int kSmallestPage = 512, kLargestPage = 65536;

// An overflow or freelist page starts with a page's number. In a file with fewer pages than this,
// that cannot pass for the type of a b-tree page.
constexpr int64_t kMostPages = 1 << 24;

sqlite3_vfs* default_vfs = nullptr;
const sqlite3_io_methods* default_methods = nullptr;

// With auto_vacuum, every so many pages hold a map of pointers, whose first byte may be any type.
bool IsPointerMap(sqlite3_file* file, int64_t index, size_t page_bytes) {
  constexpr int kLargestRootAt = 52;
  // A map that would fall on the page of the lock bytes is on the next.
  const int64_t lock_page = (int64_t{1} << 30) / static_cast<int64_t>(page_bytes);
  if (index == lock_page + 1) --index;
  if ((index - 1) % static_cast<int64_t>(page_bytes / 5 + 1) != 0) return false;
  uint32_t largest_root = 0;
  return file->pMethods->xRead(file, &largest_root, sizeof largest_root, kLargestRootAt) !=
             SQLITE_OK ||
         largest_root != 0;
}

// What lies between the cell pointers and the cells of a b-tree page, if any of it is not zero. The
// first page has only the schema.
std::span<const uint8_t> StaleBytes(sqlite3_file* file, std::span<const uint8_t> page,
                                    int64_t offset) {
  constexpr uint8_t kIndexInterior = 2, kTableInterior = 5, kIndexLeaf = 10, kTableLeaf = 13;
  const int64_t size = std::ssize(page);
  if (size < kSmallestPage || size > kLargestPage || !std::has_single_bit(page.size()) ||
      offset == 0 || offset % size != 0) {
    return {};
  }
  const bool is_leaf = page[0] == kIndexLeaf || page[0] == kTableLeaf;
  if (!is_leaf && page[0] != kIndexInterior && page[0] != kTableInterior) return {};
  const auto number_at = [&](int at) -> size_t { return page[at] << 8 | page[at + 1]; };
  const size_t first = (is_leaf ? 8 : 12) + 2 * number_at(3);
  const size_t end = number_at(5) == 0 ? kLargestPage : number_at(5);
  if (first > end || end > page.size()) return {};
  const auto unused = page.subspan(first, end - first);
  sqlite3_int64 file_bytes = 0;
  if (std::ranges::all_of(unused, [](uint8_t byte) { return byte == 0; }) ||
      file->pMethods->xFileSize(file, &file_bytes) != SQLITE_OK ||
      file_bytes / size >= kMostPages || IsPointerMap(file, offset / size, page.size())) {
    return {};
  }
  return unused;
}

int WriteScrubbed(sqlite3_file* file, const void* data, int size, sqlite3_int64 offset) {
  const auto* bytes = static_cast<const uint8_t*>(data);
  const auto stale = StaleBytes(file, {bytes, static_cast<size_t>(size)}, offset);
  if (stale.empty()) return default_methods->xWrite(file, data, size, offset);
  // On the stack, since nothing may throw through sqlite.
  std::array<uint8_t, kLargestPage> copy;
  std::memcpy(copy.data(), bytes, size);
  std::memset(copy.data() + (stale.data() - bytes), 0, stale.size());
  return default_methods->xWrite(file, copy.data(), size, offset);
}

int OpenScrubbed(sqlite3_vfs* /*vfs*/, const char* name, sqlite3_file* file, int flags,
                 int* out_flags) {
  const int opened = default_vfs->xOpen(default_vfs, name, file, flags, out_flags);
  if (opened != SQLITE_OK || (flags & SQLITE_OPEN_MAIN_DB) == 0) return opened;
  // The default VFS gives every database the same methods.
  static const sqlite3_io_methods methods = [&] {
    sqlite3_io_methods changed = *(default_methods = file->pMethods);
    changed.xWrite = WriteScrubbed;
    return changed;
  }();
  file->pMethods = &methods;
  return SQLITE_OK;
}

}  // namespace

const char* ScrubbingVfs() {
  static sqlite3_vfs vfs;
  static std::once_flag registered;
  std::call_once(registered, [] {
    vfs = *(default_vfs = sqlite3_vfs_find(nullptr));
    vfs.zName = "hearth-scrubbing";
    vfs.xOpen = OpenScrubbed;
    sqlite3_vfs_register(&vfs, /*makeDflt=*/0);
  });
  return vfs.zName;
}

int ScrubWholeFile(sqlite3* handle, int page_bytes) {
  sqlite3_file* file = nullptr;
  sqlite3_int64 size = 0;
  int code = sqlite3_file_control(handle, "main", SQLITE_FCNTL_FILE_POINTER, &file);
  if (code == SQLITE_OK) code = file->pMethods->xFileSize(file, &size);
  std::vector<uint8_t> page(page_bytes);
  for (int64_t offset = 0; code == SQLITE_OK && offset + page_bytes <= size; offset += page_bytes) {
    code = file->pMethods->xRead(file, page.data(), page_bytes, offset);
    if (code == SQLITE_OK && !StaleBytes(file, page, offset).empty())
      code = WriteScrubbed(file, page.data(), page_bytes, offset);
  }
  return code == SQLITE_OK ? file->pMethods->xSync(file, SQLITE_SYNC_NORMAL) : code;
}

}  // namespace hearth
