import pytest

from ragc.errors import DTypeError, ModelError, RagcError
from ragc.models import bert
from tiny_bert import POSITIONS, TOKENIZER, ids_of, write_json, write_sentence_settings


def tokenize(folder, *texts):
    return bert.load_tokenizer(folder)(texts).tolist()


def test_rows_are_not_padded(model_folder):
    expected = [ids_of("the cat ##s sat ."), ids_of(""), ids_of("dog")]
    assert tokenize(model_folder, "the cats sat.", "", "dog") == expected


@pytest.mark.parametrize(
    ("max_seq_length", "model_max_length", "expected"),
    [
        (None, None, POSITIONS),
        (None, 10**30, POSITIONS),
        (None, 9, 9),
        (12, 9, 12),
        (1000, None, POSITIONS),
    ],
)
def test_the_maximum_length(model_folder, max_seq_length, model_max_length, expected):
    write_sentence_settings(model_folder, max_seq_length=max_seq_length)
    write_json(model_folder / "tokenizer_config.json", {"model_max_length": model_max_length})
    assert tokenize(model_folder, "dog " + "cat " * 10**5) == [
        ids_of("dog " + "cat " * (expected - 3))
    ]


def test_case_is_kept_unless_a_setting_says_otherwise(model_folder):
    assert tokenize(model_folder, "Cat") == [ids_of("[UNK]")]
    write_sentence_settings(model_folder, do_lower_case=True)
    assert tokenize(model_folder, "Cat") == [ids_of("cat")]


def test_the_tokenizers_own_options_override_its_normalizer(model_folder):
    options = {"do_lower_case": True, "strip_accents": True}
    write_json(model_folder / "tokenizer_config.json", options)
    assert tokenize(model_folder, "Thé") == [ids_of("the")]


@pytest.mark.parametrize(("texts", "message"), [("cat", "list of texts"), (["a", 3], "text 1")])
def test_input_that_is_no_list_of_texts(model_folder, texts, message):
    with pytest.raises(DTypeError, match=message):
        bert.load_tokenizer(model_folder)(texts)


@pytest.mark.parametrize(
    ("filename", "contents"),
    [
        ("tokenizer.json", TOKENIZER | {"model": {"type": "Unknown"}}),
        ("tokenizer_config.json", {"truncation_side": "left"}),
    ],
)
def test_an_unusable_tokenizer(model_folder, filename, contents):
    write_json(model_folder / filename, contents)
    with pytest.raises(ModelError, match=filename):
        bert.load_tokenizer(model_folder)


@pytest.mark.parametrize(
    ("texts", "message"), [(["cat", "a\ud800"], "text 1 holds"), (None, "list of texts")]
)
def test_what_is_not_text_is_refused(model_folder, texts, message):
    with pytest.raises(RagcError, match=message):
        bert.load_tokenizer(model_folder)(texts)
