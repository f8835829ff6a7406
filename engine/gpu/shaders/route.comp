// Sorts a step's members into tiles, by expert. One workgroup does it all. The order within an
// expert is left to chance, since no member's result depends on it.
#version 460
#extension GL_GOOGLE_include_directive : require

layout(local_size_x = 128) in;
#define TASK RouteTask
#define SHARING coherent
#include "common.glsl"

layout(buffer_reference, buffer_reference_align = 4) coherent buffer Tiles { ExpertTile at[]; };

#define FOR_EACH(index, count) for (uint index = THREAD; index < count; index += gl_WorkGroupSize.x)

float ChoiceOf(uint member) {
  return Row(task.choices, member / task.choices.width).at[member % task.choices.width];
}

void main() {
  const uint members = RowCount() * task.choices.width;
  // Each expert's count of members, then the count of tiles, each expert's first tile, and each
  // member's place among its expert's.
  Words scratch = Words(task.scratch);
  const uint used_tiles = task.experts, first_tiles = used_tiles + 1, places = first_tiles + task.experts;
  Tiles tiles = Tiles(task.tiles);

  FOR_EACH(index, first_tiles) scratch.at[index] = 0;
  FOR_EACH(tile, task.tile_count) tiles.at[tile].count = 0;
  SyncMemory();
  FOR_EACH(member, members) {
    const float choice = ChoiceOf(member);
    if (IsIndex(choice, task.experts)) scratch.at[places + member] = atomicAdd(scratch.at[uint(choice)], 1);
  }
  SyncMemory();
  FOR_EACH(expert, task.experts) {
    const uint count = scratch.at[expert];
    const uint first = atomicAdd(scratch.at[used_tiles], CeilDiv(count, task.tile_rows));
    scratch.at[first_tiles + expert] = first;
    for (uint done = 0; done < count; done += task.tile_rows) {
      tiles.at[first + done / task.tile_rows].expert = expert;
      tiles.at[first + done / task.tile_rows].count = min(task.tile_rows, count - done);
    }
  }
  SyncMemory();
  FOR_EACH(member, members) {
    const float choice = ChoiceOf(member);
    if (!IsIndex(choice, task.experts)) continue;
    const uint place = scratch.at[places + member];
    tiles.at[scratch.at[first_tiles + uint(choice)] + place / task.tile_rows].members[place % task.tile_rows] = member;
  }
}
