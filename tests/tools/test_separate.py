import json

import numpy as np
import pytest
from svmpc.tools.cli import main

GRADES = """\
student,first,second,third,result
Ana,4,5,6,pass
Bia,3,2,1,fail
Caio,3,7.5,5,pass
Davi,3,4,8,pass
Eva,7,2,4,fail
Gil,8,5,3,fail
Ivo,6,8,7,pass
Lia,5,3,7,pass
Noa,5,6,4,fail
Rui,3,2,6,fail
"""


@pytest.fixture
def separate(tmp_path, capsys):
    def run(text, *options):
        (tmp_path / "table.csv").write_text(text, "utf-8")
        status = main(["separate", str(tmp_path / "table.csv"), *map(str, options)])
        return status, *capsys.readouterr()

    return run


def test_the_grades_with_the_teachers_constraints(separate):
    limits = "--constraint", "-2,1,0>=0", "--constraint", "3, 0, -1 <= 0", "--low", 1
    status, out, _ = separate(GRADES, "--upper", "PASS", "--beta", 30, *limits, "--json")
    (split,) = json.loads(out)["splits"]
    w = np.array(split["weights"])
    assert (status, split["upper"], split["offending_lines"]) == (0, ["pass"], [])
    assert min(w[0] - 1, w[1] - 2 * w[0], w[2] - 3 * w[0]) > -1e-9
    assert w @ [4, 5, 6] > 30 > w @ [5, 6, 4]


def test_offending_rows_are_given_by_line(separate):
    status, out, _ = separate("x,kind\n1,a\n2,a\n\n7,b\n1.5,b\n8,b\n1,a\n2,a\n")
    assert status == 1
    assert "a above b: NOT separable" in out
    assert out.split("offending lines")[1].split() == ["6"]


def test_a_table_as_people_type_it_gives_the_same_result(separate):
    typed = "Marks\n\n" + GRADES.replace(",", ";").replace(".", ",").replace("8;pass", "8; Pass ")
    assert separate(typed) == separate(GRADES)


def test_an_accent_is_the_same_however_it_is_encoded(separate):
    composed = GRADES.replace("fail", "n\u00e3o")
    assert separate(composed.replace("\u00e3", "a\u0303", 1)) == separate(composed)


@pytest.mark.parametrize("columns", ["first", "first,third", "2,3,4"])
def test_labels_are_drawn_as_text(separate, tmp_path, columns):
    table = GRADES.replace("1,fail", r"1,_$\x$").replace("3,fail", r"3,_$\x$")
    separate(table, "--columns", columns, "--plot", plot := tmp_path / "plot.svg")
    assert r"<!--  _$\x$ -->" in plot.read_text("utf-8")
    assert separate(table, "--plot", plot)[0] == 2


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (GRADES.replace("7.5", "7.S"), [], "line 4 of column 'second'"),
        (GRADES.replace("7.5", ""), [], "line 4 has no value in column 'second'"),
        (GRADES.replace("1,fail", "1,"), [], "line 3 has no value in column 'result'"),
        (GRADES.replace("fail", "pass"), [], "has 1"),
        ("x,mass,y\n1,5kg,a\n3,7kg,b\n2,5kg,a\n", [], "'5kg', which is not a number"),
        (GRADES, ["--upper", "good"], "there are pass, fail"),
        (GRADES, ["--low", 2, "--high", 1], "crossed"),
        (GRADES, ["--constraint", "1,2>=0"], "a factor for each of first, second, third"),
        ("id,x,y\n1,5,0\n2,3,0\n3,4,0\n4,4,1\n5,1,1\n", [], "'id' seems to number the rows"),
    ],
)
def test_a_bad_table_or_option_is_named(separate, table, options, message):
    status, out, err = separate(table, *options)
    assert (status, out) == (2, "")
    assert message in err
