"""Word, PDF, web pages, e-mails and subtitles give the text that a person would see."""

import io
import sys
import zipfile
from email.message import EmailMessage

import docx
import matplotlib
import pytest
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import nsdecls
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from tests.reading.support import read, write
from tf_summarizer.data.reading import limits, read_records
from tf_summarizer.errors import InputError

TEXT = "Crêpes & jam are sold on Monday."


def saved(document):
    document.save(content := io.BytesIO())
    return content.getvalue()


def word_file(text=TEXT):
    document = docx.Document()
    document.add_paragraph(text)
    return saved(document)


def odt_file(body="<text:p>Crêpes &amp; jam are sold on <text:span>Monday</text:span>.</text:p>"):
    names = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "text")
    )
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.text", zipfile.ZIP_STORED)
        archive.writestr(
            "content.xml",
            f"<office:document-content {names}><office:body><office:text>{body}"
            "</office:text></office:body></office:document-content>",
        )
    return content.getvalue()


def mail(text=TEXT, subtype="plain"):
    message = EmailMessage()
    message["From"] = "desk@example.org"
    message.set_content(text, subtype, "latin-1", cte="quoted-printable")
    message.add_attachment("Not the body.", filename="a.txt")
    return bytes(message)


def pdf_file(*pages):
    """A page that is None is a picture."""
    content = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42}), PdfPages(content) as pdf:
        for text in pages:
            figure = Figure()
            if text is None:
                figure.figimage([[0, 1]])
            else:
                figure.text(0.1, 0.5, text)
            pdf.savefig(figure)
    return content.getvalue()


PAGE = (
    "<html><head><script>let a;</script></head><body><p>Cr&ecirc;pes &amp; jam are sold on <b>Monday</b>.</p>"
)
MARKED_UP = {
    "a.docx": word_file,
    "a.odt": odt_file,
    "a.rtf": lambda: rb"{\rtf1\ansi{\fonttbl{\f0 Arial;}}Cr\'eapes & jam are sold on {\b Monday}.\par}",
    "a.html": PAGE.encode,
    "a.eml": mail,
    "html.eml": lambda: mail(PAGE, "html"),
    "a.vtt": "WEBVTT\n\n00:01.000 --> 00:02.000\nCrêpes &amp; jam are sold\non <i>Monday</i>.\n".encode,
    "a.srt": f"1\r\n00:00:01,000 --> 00:00:02,000\r\n{{\\an8}}{TEXT}\r\n".encode,
}


def text_of(path, content):
    [record] = read_records(write(path, content))
    return record["document"]


@pytest.mark.parametrize("name", MARKED_UP)
def test_markup_is_no_part_of_the_document_under_any_name(tmp_path, name):
    content = MARKED_UP[name]()
    assert text_of(tmp_path / name, content) == text_of(tmp_path / "b.txt", content) == TEXT
    assert [record["document"] for record in read_records(tmp_path)] == [TEXT, TEXT]


@pytest.mark.parametrize(
    ("name", "module"),
    [("a.docx", "office_oxide"), ("a.rtf", "anydoc"), ("a.html", "trafilatura"), ("a.srt", "webvtt")],
)
def test_without_the_extra_a_document_is_never_read_raw(tmp_path, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"pip install .*\[documents\]"):
        text_of(tmp_path / name, MARKED_UP[name]())


def test_word_gives_what_its_page_shows(tmp_path):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "A running header"
    document.add_heading("Minutes")
    paragraph = document.add_paragraph("The café\nis ")
    insertion = OxmlElement("w:ins")
    insertion.append(paragraph.add_run("open if ").element)
    paragraph._p.append(insertion)
    paragraph._p.append(parse_xml(f"<m:oMath {nsdecls('m')}><m:r><m:t>t&gt;5</m:t></m:r></m:oMath>"))
    paragraph.add_run(" A hidden note.").font.hidden = True
    document.add_comment(paragraph.runs[0], "A comment.")
    box = (
        f'<w:pict {nsdecls("w")} xmlns:v="urn:schemas-microsoft-com:vml"><v:shape><v:textbox><w:txbxContent>'
        "<w:p><w:r><w:t>In a box.</w:t></w:r></w:p></w:txbxContent></v:textbox></v:shape></w:pict>"
    )
    document.add_paragraph("Beside it.").add_run().element.append(parse_xml(box))
    document.add_paragraph("An item.", style="List Bullet")
    document.add_table(1, 1).cell(0, 0).text = "In a table."
    expected = ["Minutes", "The café\nis open if t>5", "Beside it.", "In a box.", "An item.", "In a table."]
    assert text_of(tmp_path / "a.docx", saved(document)).split("\n\n") == expected


def test_a_mail_that_only_forwards_another_has_its_text(tmp_path):
    header = b"Subject: Passed on\nContent-Type: message/rfc822\n\n"
    assert text_of(tmp_path / "a.eml", header + mail()) == f"Passed on\n\n{TEXT}"


def test_a_web_page_gives_its_article(tmp_path):
    story = "The orchard behind the school gave more apples this autumn than anyone could carry home. " * 4
    page = (
        f"<html><body><nav><a href='/'>Home</a></nav><article><p>{story}</p><p hidden>A draft.</p></article>"
        "<footer>All rights reserved.</footer></body></html>"
    )
    assert text_of(tmp_path / "a.html", page) == story.strip()
    with pytest.raises(InputError, match="web page under a table's name"):
        text_of(tmp_path / "a.xls", page)


@pytest.mark.parametrize("voice", ["<v {}>{}</v>", "{}: {}"])
def test_a_meetings_subtitles_become_turns(tmp_path, voice):
    said = [("Chair", "We start"), ("Chair", "at nine."), ("Town Clerk", "42")]
    cues = (f"cue-{n}\n00:0{n}.000 --> 00:0{n}.900\n{voice.format(*each)}\n\n" for n, each in enumerate(said))
    content = "WEBVTT\n\nNOTE Not said.\n\n" + "".join(cues)
    assert text_of(tmp_path / "a.vtt", content) == "Chair: We start at nine.\nTown Clerk: 42"
    with pytest.raises(InputError, match="times cannot be read"):
        text_of(tmp_path / "a.vtt", content.replace("00:01.000", "1"))


def test_a_pdfs_sentences_run_on_across_lines_and_pages(tmp_path):
    bodies = [
        "The growers of the valley met in the vil-\nlage hall, where they heard a well-\n"
        "known expert talk about apples from",
        "",
        "Kent and about cider-making. They took up cider-\nmaking in the autumn of 2031.\n"
        "- Two presses were bought",
    ]
    pages = [f"Orchard News\n{body}\nPage {number} of 3" for number, body in enumerate(bodies, 1)]
    assert text_of(tmp_path / "a.pdf", pdf_file(*pages)) == (
        "The growers of the valley met in the village hall, where they heard a well-known expert talk about "
        "apples from Kent and about cider-making. They took up cider-making in the autumn of 2031.\n"
        "- Two presses were bought"
    )


def test_a_scan_is_refused_and_a_page_that_is_a_picture_is_counted(tmp_path):
    with pytest.raises(InputError, match=r"2 of its 3 pages are pictures.*OCR"):
        text_of(tmp_path / "a.pdf", pdf_file("A cover.", None, None))
    records, report = read(
        write(tmp_path / "a.pdf", pdf_file(None, "The mill is", "closed.")), need_target=False
    )
    assert records[0]["document"] == "The mill is closed." and "1 of its 3 pages" in report.warnings[0]


@pytest.mark.parametrize("name", ["a.docx", "a.odt"])
def test_a_zipped_document_is_measured_before_it_is_parsed(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 100)
    with pytest.raises(InputError, match="unpacks to over the limit of 100 bytes"):
        text_of(tmp_path / name, MARKED_UP[name]())


def test_deep_nesting_is_refused_and_never_cut_off(tmp_path):
    spans = "<text:span>" * 5000 + "Deep." + "</text:span>" * 5000
    for name, content in [
        ("a.html", "<div>" * 5000 + "Deep."),
        ("a.odt", odt_file(f"<text:p>{spans}</text:p>")),
    ]:
        with pytest.raises(InputError, match="not a readable"):
            text_of(tmp_path / name, content)
