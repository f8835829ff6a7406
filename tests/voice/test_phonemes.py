"""What the graph gets: the sentences, and ids that equal those of Piper's own program."""

import codecs
import random

import pytest
from piper import PiperConfig, PiperVoice
from piper.phoneme_ids import phonemes_to_ids
from voices import INVALID_ARGUMENT, save_echo, speak


def pipers_ids(config, text):
    voice = PiperVoice(None, PiperConfig.from_dict(config))
    return [voice.phonemes_to_ids(sentence) for sentence in voice.phonemize(text)]


TEXTS = {
    "en": [
        "The kettle is boiling. Shall I make tea? Yes, please!",
        "First: flour; second, sugar - and butter \u2014 melted.",
        'She said, "Take the train." Then she left (in a hurry), without a coat',
        "It costs 3.50 pounds, or 1,250 yen, e.g. for bread.",
        "Really?! That was fast!!! Well done.",
        "A line that is\nwrapped goes on.",
        "The na\u00efve caf\u00e9 isn\u2019t open.",
    ],
    "en-us": ["Set a timer, please. Is it raining?"],
    "de": ["Guten Morgen, Anna! Wie sp\u00e4t ist es? Ich m\u00f6chte Tee."],
    "es": ["\u00bfQu\u00e9 hora es? Son las tres, se\u00f1or."],
    "fr": ["Bonjour, madame. Il fait beau\u00a0!"],
}


@pytest.mark.parametrize("language", TEXTS)
def test_ids_are_pipers(daemon, hearth, config, language):
    config["espeak"]["voice"] = language
    daemon.run("add", "v", hearth.convert(save_echo(hearth.fresh(), config)))
    for text in TEXTS[language]:
        assert speak(daemon, "v", text).ids == pipers_ids(config, text), text


SENTENCES = [
    ["Dr. Lee met Mrs. Ito at St. Mary's, i.e. Room No. 5.", "So did I.", "It was 3.5 km."],
    ["J. R. Smith joined the U.S. Army at 5 p.m.", "Pens, ink etc., and so on... were issued."],
    ["Heat it to 180\u00b0C.", "That is 350 \u00b0F.", "Nimm z. B. Eier.", "Gut."],
    ['"Stop!"', "(He did.)", "**Good.**", "See example.com/a?b=1 now"],
    ["\u4f60\u597d\u3002", "\u201c\u597d\u5417\uff1f\u201d", "\u597d\uff0c\u8c22\u8c22\uff01"],
]


@pytest.mark.parametrize("sentences", SENTENCES)
def test_sentences_end_in_the_same_places_however_the_text_arrives(daemon, sentences):
    text = ("" if sentences[0][0] > "z" else " ").join(sentences)
    whole = speak(daemon, "echo", text)
    assert whole.texts == sentences
    by_bytes = speak(daemon, "echo", [bytes([byte]) for byte in text.encode()])
    assert (by_bytes.texts, by_bytes.ids) == (sentences, whole.ids)


def test_lines_end_sentences_only_before_lists_and_paragraphs(daemon):
    text = "Tea\n\nYou need\n- water that is\nHot\n* leaves\n1. Boil it\n2. Wait\n# Done"
    expected = ["Tea", "You need", "- water that is\nHot", "* leaves", "1. Boil it", "2. Wait"]
    plain = speak(daemon, "echo", text)
    assert plain.texts == [*expected, "# Done"]
    assert (
        speak(daemon, "echo", codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()).ids
        == plain.ids
    )


def test_a_long_sentence_is_cut_at_commas_or_spaces_and_loses_nothing(daemon):
    words = random.Random(0).choices(["apple", "pear", "banana", "fig"], k=300)
    for text in [" ".join(words), " ".join(words).replace("fig", "fig,")]:
        texts = speak(daemon, "echo", text).texts
        assert " ".join(texts) == text
        assert all(100 < len(part) <= 320 for part in texts[:-1])
        assert all(part.endswith(",") == ("," in text) for part in texts[:-1])
    assert "".join(speak(daemon, "echo", "\u00e9" * 500).texts) == "\u00e9" * 500


def test_a_sentence_with_too_many_phonemes_takes_several_runs(daemon):
    (samples,) = speak(daemon, "echo", "777777 " * 40).sentences
    starts = (samples == samples[0]).nonzero()[0]
    assert len(starts) > 2
    assert max(samples[starts + 2]) <= 1024


@pytest.mark.parametrize(
    ("text", "same_as"),
    [
        ("say [[h@l'oU]] now", "say ((h@l'oU)) now"),
        ("say [\u00ad[h@l'oU]] now", "say (\u00ad(h@l'oU)) now"),
        ("yes, [[p:::tk:::p]], two", "yes, ((p:::tk:::p)), two"),
        ("say \x01V this \x00 word \ue03c now", "say V this word now"),
    ],
)
def test_espeak_obeys_nothing_in_the_text(daemon, config, text, same_as):
    assert speak(daemon, "echo", text).ids == pipers_ids(config, same_as)


@pytest.mark.parametrize(
    "text", ["--version", "-w out.wav", "<break time='9s'/> yes", "`id` $HOME"]
)
def test_options_markup_and_shell_words_are_read_aloud(daemon, config, text):
    assert speak(daemon, "echo", text).ids == pipers_ids(config, text)


def test_text_with_nothing_to_say_gives_no_sound(daemon):
    for text in ["...", '"" , \u200b', [], [" ", "\n"]]:
        assert speak(daemon, "echo", text).ids == []
    assert speak(daemon, "echo", "One.\n\n...\n\nTwo.").texts == ["One.", "Two."]
    assert speak(daemon, "echo", " \n").error == (INVALID_ARGUMENT, "the text is empty")


@pytest.mark.parametrize(
    "text", [b"Hi. Caf\xe9 time", [b"Hi. C", b"af\xe9 time"], [b"Hi. Caf\xc3"]]
)
def test_text_that_is_not_utf8_is_refused_at_its_byte(daemon, text):
    error = speak(daemon, "echo", text).error
    assert error == (INVALID_ARGUMENT, "the text is not valid UTF-8 at byte 7")


def test_a_voice_of_characters_needs_no_espeak(unstarted, hearth, config):
    config["phoneme_type"] = "text"
    unstarted.env["PATH"] = "/nonexistent"
    unstarted.start().run("add", "v", hearth.convert(save_echo(hearth.fresh(), config)))
    expected = pipers_ids(config, "fa\u00e7ade, now!")
    assert speak(unstarted, "v", "fa\u00e7ade, now!").ids == expected
    assert speak(unstarted, "v", "Fa\u00c7$ade,\tnow!").ids == expected


def test_phoneme_map_and_vowel_clusters_are_applied(daemon, hearth, config):
    config["phoneme_id_map"] |= {"a\u026a": [200], "e\u026a": [201]}
    config |= {"vowel_clusters": [["a", "\u026a"]], "phoneme_map": {"m": ["n", "b"]}}
    daemon.run("add", "v", hearth.convert(save_echo(hearth.fresh(), config)))
    (phonemes,) = PiperVoice(None, PiperConfig.from_dict(config)).phonemize("My day.")
    assert phonemes[0] == "m"
    expected = phonemes_to_ids(["n", "b", *phonemes[1:]], config["phoneme_id_map"])
    assert 200 in expected
    assert speak(daemon, "v", "My day.").ids == [expected]
