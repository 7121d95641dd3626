"""CSV, TSV and workbooks, as people save them."""

import csv
import gzip
import io

import openpyxl
import pytest
import xlwt

from tf_summarizer.data.reading import ReadReport, iter_records, read_records
from tf_summarizer.errors import InputError

HEADER = ["id", "document", "summary"]
ROWS = [
    ["007", 'The café sells "good" tea; it’s cheap, too.', "A café sells tea."],
    ["b", "First line.\nSecond line.", "NA"],
    ["c", "=1+2", "1.50"],
]


def spelled(rows, **options):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **options}).writerows(rows)
    return text.getvalue()


def cells(records):
    return [[record[key] for key in HEADER] for record in records]


def write(tmp_path, text, name="data.csv"):
    path = tmp_path / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


CLEAN = spelled([HEADER, *ROWS])
SAVED = {
    "clean": CLEAN,
    "semicolons": spelled([HEADER, *ROWS], delimiter=";"),
    "tabs": spelled([HEADER, *ROWS], delimiter="\t"),
    "pipes": spelled([HEADER, *ROWS], delimiter="|"),
    "separator line": "sep=^\n" + spelled([HEADER, *ROWS], delimiter="^"),
    "all quoted": spelled([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "header case and spaces": spelled([[" ID", "Document ", "SUMMARY"], *ROWS]),
    "title": 'The "big" export, May\n\n' + CLEAN,
    "group names": "Input,,Output\n" + CLEAN,
    "empty rows": spelled([HEADER, [], ROWS[0], ["", "", ""], ["  "], *ROWS[1:], []]),
    "trailing separator": spelled([[*row, ""] for row in [HEADER, *ROWS]]),
    "index column": spelled([["", *HEADER], *([i, *row] for i, row in enumerate(ROWS))]),
    "joined files": spelled([HEADER, ROWS[0]]) + "\ufeff" + spelled([HEADER, *ROWS[1:]]),
    "padded quotes": CLEAN.replace(',"The', ', "The').replace('too.",', 'too." ,'),
    "code fence": f"```csv\n{CLEAN}```\n",
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    **{name: CLEAN.encode(name) for name in ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"]},
}


@pytest.mark.parametrize("how", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, how):
    assert cells(read_records(write(tmp_path, SAVED[how]))) == ROWS


@pytest.mark.parametrize("name", ["export.txt", "export.xls", "DATA.TSV", "export"])
def test_a_tab_separated_export_is_a_table_under_any_name(tmp_path, name):
    assert cells(read_records(write(tmp_path, SAVED["tabs"].encode("utf-16"), name))) == ROWS


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Er sagte „Gruß“ – für 5 €."),
        ("cp1250", "Zażółć gęślą jaźń, powiedział człowiek."),
        ("cp1254", "Bugün hava çok güzel, dışarı çıkacağız."),
        ("mac_roman", "The café in Zürich is très bien."),
        ("cp1251", "Сегодня в городе открылась новая библиотека, и жители пришли посмотреть на неё."),
        ("iso8859-2", "Źródło wyschło, więc sąsiedzi noszą wodę ze Świdnicy w środę."),
        ("koi8-r", "Мост через реку закрыт до весны, и автобусы идут в объезд."),
        ("euc-jp", "橋は春まで閉鎖され、バスは遠回りをすることになりました。"),
        ("gbk", "今天城里新开了一家图书馆，很多居民都来参观。"),
        ("cp932", "今日、町に新しい図書館が開館し、多くの住民が訪れました。"),
    ],
)
def test_a_legacy_encoding_is_read_and_noted(tmp_path, encoding, text):
    report = ReadReport()
    path = write(tmp_path, spelled([HEADER, ["a", text, "s"]]).encode(encoding))
    assert cells(iter_records(path, report=report)) == [["a", text, "s"]]
    assert "not UTF-8" in report.notes[0]


def test_a_legacy_byte_far_into_a_file_is_read(tmp_path):
    rows = [["a", "plain " * 20_000, "s"], ["b", "café", "s"]]
    assert read_records(write(tmp_path, spelled([HEADER, *rows]).encode("cp1252")))[1]["document"] == "café"


def test_a_whole_book_fits_in_a_cell(tmp_path):
    book = ("A line of the book, with a comma.\n" * 100_000).strip()
    assert read_records(write(tmp_path, spelled([HEADER, ["a", book, "s"]])))[0]["document"] == book


def test_bad_rows_are_reported_by_line_and_do_not_swallow_their_neighbours(tmp_path):
    path = write(tmp_path, 'text,summary\n"two\nlines",a\none,too,many\n"unclosed,b\nfine,c\nblank,\n"x",d\n')
    report = ReadReport()
    assert [record["summary"] for record in iter_records(path, report=report)] == ["a", "c", "d"]
    assert [problem.split(": ")[0] for problem in report.problems] == [f"{path}:{n}" for n in (4, 5, 7)]
    assert report.describe().startswith("6 rows read, 3 kept, 3 skipped")


def test_quotation_marks_in_unquoted_tsv_are_text(tmp_path):
    rows = [['"Stop," she said.', "a"], ['"Never closed', "b"], ['A nail of 5"', "c"]]
    path = write(tmp_path, "".join("\t".join(row) + "\n" for row in [["text", "summary"], *rows]), "a.tsv")
    assert [[record["document"], record["summary"]] for record in read_records(path)] == rows


def test_an_empty_quoted_cell_keeps_its_place_in_a_single_column(tmp_path):
    records = read_records(write(tmp_path, 'text\none\n""\n\nthree\n'))
    assert [record["document"] for record in records] == ["one", "", "three"]


def test_lists_spelled_in_cells_are_lists(tmp_path):
    row = ["A. B.", "['x', \"it's\"]", '["A.", "B."]', "[0, 1]"]
    [record] = read_records(write(tmp_path, spelled([["text", "references", "sentences", "labels"], row])))
    assert record["document"] == "A. B." and record["sentences"] == ["A.", "B."]
    assert (record["references"], record["labels"]) == (["x", "it's"], [0, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("text,text,summary\na,b,c\n", "2 of the columns"),
        ("left;right\na, b;c\n", "'left', 'right'.*data.source_column"),
        ("Frage,Antwort\n" + "Two texts that are of about the same length," * 2 + "\n", "no document column"),
        (
            "question,answer\nWhy so?,Because the longer text is not always a document.\n",
            "no document column",
        ),
        ("text,summary\n", "no usable rows"),
    ],
)
def test_an_unclear_table_is_refused_with_the_fix(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        list(iter_records(write(tmp_path, text)))


def test_the_table_is_found_in_a_workbook_with_notes_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the data"])
    sheet = book.create_sheet("Data")
    for row in [[], ["Export"], HEADER, ROWS[0], [], [7, "Seven.", 1984], ["d", "No summary."]]:
        sheet.append([None, *row])
    book.create_sheet("Later").append(["More notes"])
    book.save(tmp_path / "a.xlsx")
    report = ReadReport()
    assert cells(iter_records(tmp_path / "a.xlsx", report=report)) == [ROWS[0], ["7", "Seven.", "1984"]]
    assert report.problems == [f"{tmp_path / 'a.xlsx'}:7: the summary is empty"]
    assert "'Data' was read, and not 'Sheet'" in report.notes[0]


STORIES = [
    ['"Stop," the driver said, and the bus waited at the bridge for an hour.', "A bus waits."],
    ["The choir sang in the square, although it rained from morning until night.", "A choir sings."],
]


@pytest.mark.parametrize(
    "header",
    [
        [],
        [["Bericht", "Kurz"]],
        [["What happened on the day, in your own words, and who was there?", "Kurz"]],
    ],
)
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("separator", ",;\t")
def test_of_two_texts_without_known_names_the_much_longer_is_the_document(tmp_path, header, order, separator):
    path, report = (
        write(tmp_path, spelled([row[::order] for row in header + STORIES], delimiter=separator)),
        ReadReport(),
    )
    assert [[row["document"], row["summary"]] for row in iter_records(path, report=report)] == STORIES
    assert "taken for the document" in report.notes[-1]


@pytest.mark.parametrize("header", ["", "Bericht\n"])
def test_the_commas_of_one_unnamed_column_of_prose_are_text(tmp_path, header):
    records = read_records(write(tmp_path, header + f"{STORIES[1][0]}\n" * 3))
    assert [record["document"] for record in records] == [STORIES[1][0]] * 3


def test_the_columns_of_a_table_without_a_header_have_numbers(tmp_path):
    path = write(tmp_path, "".join("\t".join(["7", *row]) + "\n" for row in STORIES), "a.tsv")
    records = read_records(path, id_column="column1", source_column="column3", target_column="column2")
    assert cells(records) == [["7", *row[::-1]] for row in STORIES]


def test_numbers_are_read_as_the_sheet_shows_them_and_kept_as_numbers(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet["C2"], sheet["D2"] = "text", "summary"
    shown = {"0.0%": "50.0%", "#,##0.00 [$€-407]": "0.50 €", "General": "0.5"}
    for line, code in enumerate(shown, 4):
        sheet.cell(line, 3, 0.5).number_format = code
    book.save(tmp_path / "a.xlsx")
    records = list(iter_records(tmp_path / "a.xlsx", need_target=False, whole_rows=True))
    assert [(row["document"], row["fields"]["text"]) for row in records] == [
        (each, 0.5) for each in shown.values()
    ]


def test_an_old_excel_workbook_is_read(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for line, row in enumerate([HEADER, *ROWS]):
        for column, value in enumerate(row):
            sheet.write(line, column, value)
    book.save(str(tmp_path / "a.xls"))
    assert cells(read_records(tmp_path / "a.xls")) == ROWS
    assert cells(read_records(write(tmp_path, gzip.compress((tmp_path / "a.xls").read_bytes())))) == ROWS


def test_commas_in_a_single_column_need_no_quotes(tmp_path):
    assert read_records(write(tmp_path, "text\nOne, two; three.\n"))[0]["document"] == "One, two; three."


def test_a_category_is_not_taken_for_a_column_name(tmp_path):
    records = read_records(write(tmp_path, ",kind,text\n0,article,One.\n1,review,Two.\n"))
    assert [record["document"] for record in records] == ["One.", "Two."]
    with pytest.raises(InputError, match="'kind', 'prose'"):
        read_records(write(tmp_path, "kind,prose\narticle,One.\nreview,Two.\n"))
