#include "tools/gateway/pictures.h"

#include <strings.h>

#include <mutex>

#include "tools/gateway/base64.h"
#include "tools/pictures/picture.h"

namespace hearth::gateway {

client::Picture ReadPicture(Exchange& exchange, const Json& encoded, const char* name) {
  if (!encoded.is_string()) throw ApiError::Invalid(name, "must have a data URL or base64");
  std::string_view text = encoded.get_ref<const std::string&>();
  // The file's own bytes say what it is, so the URL's media type does not matter.
  if (text.size() > 5 && strncasecmp(text.data(), "data:", 5) == 0)
    text.remove_prefix(text.find(',') + 1);
  const std::optional<std::string> file = FromBase64(text);
  if (!file)
    throw ApiError::Invalid(name, "must be a data URL or base64; the gateway fetches nothing");
  // Decoding one may take half a gigabyte for a moment.
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  client::Picture picture = Unwrap(DecodePicture(*file, name));
  exchange.HoldPixels(uint64_t{picture.width} * picture.height);
  return picture;
}

std::optional<client::Picture> ReadPicturePart(Exchange& exchange, const Json& part) {
  const Json& type = Field(part, "type");
  if (type == "image") return ReadPicture(exchange, Field(Field(part, "source"), "data"), "image");
  if (type != "image_url" && type != "input_image") return std::nullopt;
  const Json& url = Field(part, "image_url");
  const std::string detail =
      Optional<std::string>(url.is_object() ? url : part, "detail").value_or("auto");
  if (detail != "auto" && detail != "low" && detail != "high" && detail != "original")
    throw ApiError::Invalid("detail", "must be auto, low, high or original");
  client::Picture picture = ReadPicture(exchange, url.is_object() ? Field(url, "url") : url,
                                        type.get_ref<const std::string&>().c_str());
  if (detail == "low") picture.max_tiles = 1;
  return picture;
}

}  // namespace hearth::gateway
