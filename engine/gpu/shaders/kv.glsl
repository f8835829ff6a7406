// Where a key's or a value's element is in a slab, counted in elements from the first of its kind.

const uint kPageTokens = 32;

uint ElementBits(uint type) { return type == kF32Pages ? 32 : type == kQ8Pages ? 8 : 16; }
bool HasScales(uint type) { return type == kQ8Pages || type == kQ16Pages; }

uint KeyIndex(uint type, uint slot, uint element) {
  if (type == kQ16Pages) return (element / 2 * kPageTokens + slot) * 2 + element % 2;
  return element * kPageTokens + slot;
}

uint ValueIndex(uint type, uint padded_size, uint slot, uint element) {
  if (type == kQ16Pages) return (slot / 2 * padded_size + element) * 2 + slot % 2;
  return slot * padded_size + element;
}

Address SlabOf(KvLayer layer, uint sequence, uint position, uint head) {
  const Address page = Addresses(SEQUENCE(sequence).pages[layer.kind]).at[position / kPageTokens];
  return Plus(page, layer.first_slab + head * layer.slab_bytes);
}
