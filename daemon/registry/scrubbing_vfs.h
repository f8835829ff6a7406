// Keeps deleted rows out of a sqlite file, where secure_delete alone does not.
//
// When sqlite rebalances a b-tree, it can leave an old copy of a row in the unused middle of a
// page. Deleting the row later erases only the live copy. This VFS therefore zeroes the unused
// space of every page that is written to the database file. The write-ahead log is not covered, and
// must be truncated.
#pragma once

struct sqlite3;

namespace hearth {

// Returns the VFS's name, for sqlite3_open_v2. It is the default VFS with only that one change.
const char* ScrubbingVfs();

// Scrubs the pages of a file that was written without this VFS, and returns sqlite's result code.
// The connection must hold the exclusive lock, and its write-ahead log must be empty.
int ScrubWholeFile(sqlite3* handle, int page_bytes);

}  // namespace hearth
