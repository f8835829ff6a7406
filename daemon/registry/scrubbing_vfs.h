// Keeps deleted rows out of a sqlite file, where secure_delete alone does not.
//
// When sqlite rebalances a b-tree, it can leave an old copy of a row in the unused middle of a
// page. Deleting the row later erases only the live copy. So that space is made zero in every page
// on its way to the database's file. The write-ahead log is not covered, and must be truncated.
#pragma once

struct sqlite3;

namespace hearth {

// For sqlite3_open_v2: the default VFS, with that one change.
const char* ScrubbingVfs();

// Scrubs the pages of a file that was written without it, and gives sqlite's result code. The
// connection must hold the exclusive lock, and its log must be empty.
int ScrubWholeFile(sqlite3* handle, int page_bytes);

}  // namespace hearth
