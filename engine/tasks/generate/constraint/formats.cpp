#include "engine/tasks/generate/constraint/formats.h"

#include <fmt/format.h>

#include <map>

namespace hearth {
namespace {

using FormatTable = std::map<std::string_view, std::string>;

void AddTimes(FormatTable& formats) {
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string day =
      R"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
  formats["date"] = fmt::format(R"(((?!0000)\d{{4}}-({0})|(\d\d{1}|{1}00)-02-29))", day, fourth);
  formats["time"] =
      fmt::format(R"({0}:[0-5]\d(\.\d{{1,6}})?(Z|[+-]{0}))", R"(([01]\d|2[0-3]):[0-5]\d)");
  formats["date-time"] = formats["date"] + "T" + formats["time"];
  // RFC 3339 lets no unit between two others be left out.
  const std::string time = fmt::format("T({0}H({0}M({0}S)?)?|{0}M({0}S)?|{0}S)", R"(\d{1,6})");
  const std::string date =
      fmt::format("{0}Y({0}M({1}D)?)?|{0}M({1}D)?|{1}D", R"(\d{1,3})", R"(\d{1,6})");
  formats["duration"] = fmt::format(R"(P({0}|({1})({0})?|\d{{1,6}}W))", time, date);
}

void AddAddresses(FormatTable& formats) {
  const std::string& ipv4 = formats["ipv4"] =
      fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))");
  const std::string label = R"(([0-9a-z]{1,20}(-[0-9a-z]{1,20}){0,2}\.))";
  const std::string host = label + "{0,5}[a-z]{2,24}";
  formats["hostname"] = formats["idn-hostname"] = host;
  formats["email"] = formats["idn-email"] =
      R"([\w+'-]{1,20}(\.[\w+'-]{1,20}){0,2}@)" + label + "{1,4}[a-z]{2,12}";
  const std::string rest =
      fmt::format("([/?]{0}*)?(#{0}*)?", R"(([\w.~!$&'()*+,;=:@/?-]|%[0-9a-fA-F]{2}))");
  const std::string port = R"((:([1-5]?\d{1,4}|6[0-4]\d{3}))?)";
  const std::string web = fmt::format("https?://({}|{}){}{}", host, ipv4, port, rest);
  formats["uri"] = formats["url"] = formats["iri"] = web;
  formats["uri-reference"] = formats["iri-reference"] = web + R"(|(?!//)[\w.~-]*)" + rest;
  const std::string group = "[0-9a-fA-F]{1,4}";
  const auto groups = [&](int least, int most) {
    return most == 0 ? "" : fmt::format("({0}(:{0}){{{1},{2}}})", group, least - 1, most - 1);
  };
  std::string ipv6 = groups(8, 8);
  for (int before = 0; before <= 7; ++before)
    ipv6 += fmt::format("|{}::({})?", groups(before, before), groups(1, 7 - before));
  formats["ipv6"] = ipv6;
  formats["ipvanyaddress"] = ipv4 + "|" + ipv6;
}

FormatTable AllFormats() {
  FormatTable formats;
  AddTimes(formats);
  AddAddresses(formats);
  const auto uuid = [](std::string_view version, std::string_view variant) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]",
                       version, variant);
  };
  formats["uuid"] = formats["guid"] = uuid("[0-9a-fA-F]", "[0-9a-fA-F]");
  for (const std::string_view name : {"uuid1", "uuid3", "uuid4", "uuid5", "uuid7"})
    formats[name] = uuid(name.substr(4), "[89abAB]");
  formats["base64"] = formats["byte"] =
      fmt::format("({0}{{4}})*({0}{{2}}==|{0}{{3}}=)?", "[0-9A-Za-z+/]");
  formats["json-pointer"] = "(/([^/~]|~[01])*)*";
  for (auto& [name, pattern] : formats) pattern = fmt::format("^({})$", pattern);
  // pydantic's names for what any string may be.
  for (const char* name : {"binary", "password", "path", "file-path", "directory-path"})
    formats[name] = "";
  return formats;
}

}  // namespace

bool IsNarrowed(std::string_view format) {
  for (const std::string_view name : {"email", "hostname", "iri", "uri", "url"}) {
    if (format.find(name) != std::string_view::npos) return true;
  }
  return false;
}

std::optional<std::string> PatternOfFormat(std::string_view format) {
  static const FormatTable kFormats = AllFormats();
  const auto found = kFormats.find(format);
  return found == kFormats.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace hearth
