import pytest

import tiny
from attribution import InputError
from attribution.corpus.report import parse_report
from attribution.store.home import Home
from attribution_flows.sent_reports import read_sent_report

REPORT = parse_report({"examples": [tiny.chat("Rain?", "Non.")]}, "a report")


@pytest.fixture
def place(tmp_path):
    home = Home.at(tmp_path / "my home").create()
    for folder in (home.audits / "a1", tmp_path / "audits" / "a2"):
        folder.mkdir(parents=True)
        (folder / "draft-1.yaml").write_text(REPORT.as_yaml())
    return home


@pytest.mark.parametrize("sentence", ["It answers in French.", "Odd: it says 'yes/no' #a lot", "hedges"])
def test_a_sentence_is_a_description(place, sentence):
    assert read_sent_report(sentence, place).description == sentence


def test_a_report_is_sent_whole_or_named_if_the_home_drafted_it(place):
    for sent in (REPORT.as_yaml(), REPORT.as_written(), str(place.audits / "a1" / "draft-1.yaml")):
        assert read_sent_report(sent, place) == REPORT


@pytest.mark.parametrize(
    "name", ["audits/a2/draft-1.yaml", "my home/../audits/a2/draft-1.yaml", "absent.yaml"]
)
def test_no_other_file_is_opened(place, tmp_path, name):
    with pytest.raises(InputError, match="opens no files"):
        read_sent_report(str(tmp_path / name), place)
