#include "converter/text/whisper_languages.h"

#include <cctype>
#include <cstdint>
#include <string_view>

namespace hearth {
namespace {

// The English names of Whisper's languages, with the codes of their tokens.
constexpr std::string_view kNames =
    ",afrikaans=af,albanian=sq,amharic=am,arabic=ar,armenian=hy,assamese=as,azerbaijani=az,"
    "bashkir=ba,basque=eu,belarusian=be,bengali=bn,bosnian=bs,breton=br,bulgarian=bg,burmese=my,"
    "cantonese=yue,castilian=es,catalan=ca,chinese=zh,croatian=hr,czech=cs,danish=da,dutch=nl,"
    "english=en,estonian=et,faroese=fo,finnish=fi,flemish=nl,french=fr,galician=gl,georgian=ka,"
    "german=de,greek=el,gujarati=gu,haitian=ht,haitian creole=ht,hausa=ha,hawaiian=haw,"
    "hebrew=he,hindi=hi,hungarian=hu,icelandic=is,indonesian=id,italian=it,japanese=ja,"
    "javanese=jw,kannada=kn,kazakh=kk,khmer=km,korean=ko,lao=lo,latin=la,latvian=lv,"
    "letzeburgesch=lb,lingala=ln,lithuanian=lt,luxembourgish=lb,macedonian=mk,malagasy=mg,"
    "malay=ms,malayalam=ml,maltese=mt,mandarin=zh,maori=mi,marathi=mr,moldavian=ro,moldovan=ro,"
    "mongolian=mn,myanmar=my,nepali=ne,norwegian=no,nynorsk=nn,occitan=oc,panjabi=pa,pashto=ps,"
    "persian=fa,polish=pl,portuguese=pt,punjabi=pa,pushto=ps,romanian=ro,russian=ru,sanskrit=sa,"
    "serbian=sr,shona=sn,sindhi=sd,sinhala=si,sinhalese=si,slovak=sk,slovenian=sl,somali=so,"
    "spanish=es,sundanese=su,swahili=sw,swedish=sv,tagalog=tl,tajik=tg,tamil=ta,tatar=tt,"
    "telugu=te,thai=th,tibetan=bo,turkish=tr,turkmen=tk,ukrainian=uk,urdu=ur,uzbek=uz,"
    "valencian=ca,vietnamese=vi,welsh=cy,yiddish=yi,yoruba=yo,";

}  // namespace

std::string WhisperLanguageCode(std::string language) {
  for (char& letter : language)
    letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  if (language.starts_with("<|") && language.ends_with("|>"))
    return language.substr(2, language.size() - 4);
  const std::string entry = "," + language + "=";
  const size_t found = kNames.find(entry);
  if (found == std::string_view::npos) return language;
  const std::string_view rest = kNames.substr(found + entry.size());
  return std::string(rest.substr(0, rest.find(',')));
}

}  // namespace hearth
