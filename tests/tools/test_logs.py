import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat
from svmpc.tools.logs.signals import Columns, read_log
from svmpc.tools.logs.table import numbers, pick, read_table

VALUES = [[0, 1.5, -20.25], [1, 2.5, 1200.5], [2, 3, 0.125], [3, 4.75, 7]]
CLEAN = "time,u,y\n0,1.5,-20.25\n1,2.5,1200.5\n2,3,0.125\n3,4.75,7\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def save(text):
        path = tmp_path_factory.getbasetemp() / "log.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        GERMAN,
        GERMAN.replace(";", "\t"),
        GERMAN.replace("1200", "1.200"),
        '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
        CLEAN.replace("1200.5", '"1,200.5"'),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("y\n", "y\ns,%,°C\n").encode("cp1252"),
        "\ufeff" + CLEAN,
        "# " + CLEAN.replace(",", " "),
        "Rig 2, 5 March\nPeriod,1\n\n" + CLEAN,
        "sep=;\nVersuch 3;;\n" + GERMAN,
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(saved, text):
    table = read_table(saved(text))
    assert list(table.columns) == ["time", "u", "y"]
    assert numbers(table).tolist() == VALUES


@settings(max_examples=60)
@given(
    st.lists(st.tuples(*[st.integers(-(10**7), 10**7)] * 3), min_size=2, max_size=12),
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."]),
    st.booleans(),
    st.sampled_from(["", "A title\n", "\n\n"]),
)
def test_what_pandas_writes_is_read_back(saved, rows, marks, header, title):
    table = pd.DataFrame(np.array(rows) / 100, columns=["a", "b", "c"])
    options = {"sep": marks[0], "decimal": marks[1], "float_format": "%.2f"}
    read = read_table(saved(title + table.to_csv(index=False, header=header, **options)))
    assert list(read.columns) == list("abc" if header else "123")
    np.testing.assert_allclose(numbers(read), table)


@given(st.text('01.,;\t "\na-e', max_size=40))
def test_any_text_gives_a_table_or_a_message(saved, text):
    try:
        assert len(read_table(saved(text)))
    except ValueError as error:
        assert "log.csv: " in str(error)


def test_excel_with_a_title_and_time_stamps(tmp_path):
    table = pd.DataFrame(VALUES, columns=["when", "u", "y"])
    table["when"] = pd.date_range("2025-03-01 23:59:57", periods=4, freq="2s")
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        for sheet in ("Notes", "Sheet1"):
            pd.DataFrame([["Rig 2"]]).to_excel(book, sheet_name=sheet, index=False, header=False)
        table.to_excel(book, index=False, startrow=2, startcol=1)
    log = read_log(tmp_path / "log.xlsx", Columns("u", "y"))
    assert log.period == 2
    np.testing.assert_allclose(np.hstack(log.arrays()[:2]), np.array(VALUES)[:, 1:])


def test_labels_stay_text(saved):
    table = read_table(saved("size,kind\n1,None\n2,oak\n3,oak\n"))
    assert table["kind"].tolist() == ["None", "oak", "oak"]


@pytest.mark.parametrize("note", ['"two\nlines"', "5 kg"])
def test_text_cells_do_not_upset_the_layout(saved, note):
    table = read_table(saved(f"x,note,y\n1,{note},a\n3,7 kg,b\n2,5 kg,a\n"))
    assert list(table.columns) == ["x", "note", "y"] and table["x"].tolist() == [1, 3, 2]


def test_empty_columns_count(saved):
    table = read_table(saved(",a,,b\n,1,,2\n,3,,4\n"))
    assert list(pick(table, [4, 2]).columns) == ["b", "a"]
    with pytest.raises(ValueError, match="no column '1'"):
        pick(table, [1])


def test_columns_by_name_or_number(saved):
    table = read_table(saved("t,T,Heater 1 (%),2,x,x\n1,2,3,4,5,6\n1,2,3,4,5,6\n"))
    assert numbers(pick(table, "T, t,heater1,2,6"))[0].tolist() == [2, 1, 3, 4, 6]
    for name, message in ("x", "columns 5 and 6"), ("z", "are t, T, Heater"), ("0", "no column"):
        with pytest.raises(ValueError, match=message):
            pick(table, name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        ("time,u,y\n", "no rows of numbers"),
        (CLEAN.encode("utf-16"), "neither UTF-8.* --encoding"),
        (CLEAN.replace("4.75", "#DIV/0!"), "line 5 of column 'u' holds '#DIV/0!'"),
        (GERMAN.replace("4,75", "4 V"), "line 5 of column 'u' holds '4 V'"),
        (CLEAN.replace("4.75", "inf"), "line 5 of column 'u'"),
        (GERMAN.replace(";", ","), "more cells than the header"),
        ("u\ty\n1,234\t2\n5,678\t3\n", "decimal or a thousands"),
        ("time,u,y\n0,1,1\n5,1,2\n4,1,3\n6,1,3\n", "backwards at line 4"),
        ("time,u,y\n0,1,1\n0,1,2\n", "never advances"),
        ("time,u,y\n1:00:00,1,1\nlunch,1,2\n", "line 3 holds 'lunch'"),
        ("time,u,y\n0,,1\n1,,2\n", "column 'u' is empty"),
    ],
)
def test_a_bad_log_is_refused_with_the_reason(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read_log(saved(text), Columns("u", "y"))


def test_a_huge_file_is_refused(saved, monkeypatch):
    monkeypatch.setattr("svmpc.tools.logs.table.MAX_BYTES", 10)
    with pytest.raises(ValueError, match="larger than"):
        read_table(saved(CLEAN))


def timed(saved, stamps, name="time", values=None, period=None):
    values = range(len(stamps)) if values is None else values
    lines = [f"{name};u;y", *(f"{t};{x};{x}" for t, x in zip(stamps, values, strict=True))]
    log = read_log(saved("\n".join(lines)), Columns("u", "y"), period)
    return log.period, log.u["u"].to_numpy(), log.y["y"].to_numpy()


@pytest.mark.parametrize(
    ("name", "style"),
    [
        ("Timestamp", "%Y-%m-%dT%H:%M:%S.%fZ"),
        ("Zeit", "%d.%m.%Y %H:%M:%S"),
        ("time", "%m/%d/%Y %I:%M:%S %p"),
        ("time", "%d/%m/%Y %H:%M:%S"),
        ("Date;Time", "%d/%m/%Y;%H:%M:%S"),
        ("Time", "%H:%M:%S,%f"),
        ("time", "%b %d, %Y %H:%M:%S"),
    ],
)
def test_time_stamps_across_midnight(saved, name, style):
    stamps = pd.date_range("2025-03-01 23:59:54", periods=6, freq="2s").strftime(style)
    period, _, y = timed(saved, stamps, name)
    assert (period, y.tolist()) == (2, [*range(6)])


def test_units_of_time_and_a_log_with_the_newest_first(saved):
    period, _, y = timed(saved, [150, 100, 50, 0], "Time (ms)")
    assert (period, y.tolist()) == (pytest.approx(0.05), [3, 2, 1, 0])


def test_serial_dates_are_days_and_seconds_since_midnight_are_not(saved):
    assert timed(saved, 45000 + np.arange(9) / 1440)[0] == pytest.approx(60)
    assert timed(saved, 45000 + np.arange(9) / 100)[0] == pytest.approx(0.01)


def test_jitter_moves_no_row_and_a_lost_row_is_a_gap(saved):
    rows = np.delete(np.arange(100), [40, 41])
    stamps = rows * 0.5 + np.random.default_rng(0).uniform(-0.05, 0.05, len(rows))
    period, u, y = timed(saved, stamps, values=rows)
    expected = np.where(np.isin(np.arange(100), rows), np.arange(100), np.nan)
    assert period == pytest.approx(0.5, rel=0.01)
    np.testing.assert_allclose([u, y], [expected, expected], atol=1e-9)


def test_stamps_coarser_than_the_rows(saved):
    period, _, y = timed(saved, np.arange(40) // 4)
    assert (period, y.tolist()) == (0.25, [*range(40)])


def test_uneven_rows_are_interpolated(saved):
    stamps = np.r_[0, np.cumsum(np.random.default_rng(0).uniform(0.2, 1.8, 200))]
    period, _, y = timed(saved, stamps, values=stamps)
    np.testing.assert_allclose(y, np.arange(len(y)) * period)


def test_another_period_averages_the_inputs_and_samples_the_outputs(saved):
    period, u, y = timed(saved, range(10), period=2)
    assert (period, u.tolist(), y.tolist()) == (2, [0.5, 2.5, 4.5, 6.5, 8.5], [0, 2, 4, 6, 8])


def test_a_gap_of_years_takes_no_memory(saved):
    _, _, y = timed(saved, [*range(20), *range(10**9, 10**9 + 20)])
    assert len(y) < 100 and y[np.isfinite(y)].tolist() == [*range(40)]


ROWS = [(2 * k, 10 * (k // 7 % 3), 20.5 + k) for k in range(40)]
START = pd.Timestamp("2026-10-25 02:59:20")


def lines(pattern="{},{},{}", rows=ROWS, clock=None):
    stamped = (
        ((START + pd.Timedelta(seconds=t)).strftime(clock) if clock else t, *x) for t, *x in rows
    )
    return "".join(pattern.format(*row) + "\n" for row in stamped)


NAMES, ISO = "time,u,y\n", "%Y-%m-%d %H:%M:%S"
LOGS = {
    "units under the names": "x-axis,u,y\nsecond,Volt,Volt\n" + lines(),
    "milliseconds in a row of units": NAMES + "ms,%,K\n" + lines("{}000,{},{}"),
    "an increment": "X,u,y,Start,Increment\nSequence,Volt,Volt,0,2e0\n" + lines("0,{1},{2},"),
    "settings above": "Version\t2\nSamples\t40\t40\nX0\t0\t0\n***\t\t\nX_Value\tu\ty\n"
    + lines("{}\t{}\t{}"),
    "descriptions": NAMES + "s,%,K\nElapsed time,Heater power,Oven air\n" + lines(),
    "a footer": NAMES + lines() + "\nRows: 40\nEnd of report\n",
    "a repeated header": NAMES + lines(rows=ROWS[:25]) + NAMES + lines(rows=ROWS[25:]),
    "tags": "Tag;Time;Value\n" + lines("u;{0};{1}\ny;{0};{2}", clock=ISO),
    "one tag after the other": "t,Tag,Quality,Value\n"
    + lines("{0},U,Good,{1}")
    + lines("{0},Y,Good,{2}"),
    "on change": NAMES + lines(rows=[(t, u if t % 14 == 0 else "", y) for t, u, y in ROWS]),
    "alternate rows": NAMES + lines("{0},,{2}\n{0}.01,{1},"),
    "epoch ms": NAMES + lines(rows=[(1772445120000 + 1000 * t, *x) for t, *x in ROWS]),
    "epoch ns": NAMES + lines(rows=[((1772445120 + t) * 10**9, *x) for t, *x in ROWS]),
    "minutes past the hour": NAMES + lines(clock="%M:%S.0"),
    "summer time ends": NAMES
    + lines(rows=[(t - 3600 * (t >= 40), *x) for t, *x in ROWS], clock=ISO),
    "a serial monitor": "5,y:1\nReady\n" + lines("{} -> u:{}, y:{}", clock="%H:%M:%S.000"),
}


def assert_clean(log):
    assert log.period == pytest.approx(2, rel=1e-6)
    np.testing.assert_allclose(np.hstack(log.arrays()[:2]), np.array(ROWS)[:, 1:])


@pytest.mark.parametrize("name", LOGS)
def test_a_log_reads_the_same_whoever_wrote_it(name, saved):
    assert_clean(read_log(saved(LOGS[name]), Columns("u", "y")))


def test_matlab_parquet_and_other_encodings(tmp_path, saved):
    table = pd.DataFrame(ROWS, columns=["time", "u", "y"])
    table.set_index("time").to_parquet(tmp_path / "log.parquet")
    savemat(
        tmp_path / "log.mat",
        {"note": "rig 2", "gain": 3, **{k: x.to_numpy() for k, x in table.items()}},
    )
    for path in tmp_path.glob("log.*"):
        assert_clean(read_log(path, Columns("u", "y")))
        path.write_bytes(b"damaged")
        with pytest.raises(ValueError, match=path.name):
            read_log(path, Columns("u", "y"))
    assert_clean(
        read_log(saved((NAMES + lines()).encode("utf-16")), Columns("u", "y", encoding="utf-16"))
    )


def test_channels_that_are_named_by_numbers(saved):
    assert_clean(read_log(saved("x-axis,1,2\nsecond,Volt,Volt\n" + lines()), Columns("1", "2")))


def test_a_status_is_a_missing_reading(saved):
    text = (NAMES + lines()).replace("23.5", "Bad").replace(",", ";").replace(".", ",")
    y = read_log(saved(text), Columns("u", "y")).y["y"]
    assert y[2:5].tolist() == pytest.approx([22.5, np.nan, 24.5], nan_ok=True)


def test_a_logger_that_restarts_its_clock_leaves_a_gap(saved):
    y = read_log(saved((NAMES + lines()) * 2), Columns("u", "y")).y["y"]
    assert y.count() == 80 and y[40:55].isna().all()


def test_a_step_between_two_rows_at_time_zero(saved):
    period, u, _ = timed(saved, [0, 0, 1, 2, 3], values=[0, 5, 5, 5, 5])
    assert (period, u.tolist()) == (1, [0, 5, 5, 5, 5])
