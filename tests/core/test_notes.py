import ast
import copy
import pickle
from collections import Counter
from pathlib import Path

import pandas as pd

import modelkit as mk
from modelkit.core.notes import MESSAGE, Template

DROPPED = Template(
    "dropped",
    "{count:,} of {total:count(row)} were left out: {missing:and}.",
    one="1 of {total:count(row)} was left out: {missing:and}.",
    each={"missing": "{} in {:,}"},
)
ALIASED = Template("aliased", "{names!q:and.2} are aliased.", one="{names!q:and} is aliased.")


def test_a_note_reads_as_its_sentence_and_keeps_its_values():
    note = DROPPED(count=1200, total=5000, missing=[("age", 1100), ("pay", 300)])
    assert [note] == ["1,200 of 5,000 rows were left out: age in 1,100 and pay in 300."]
    assert (note.code, note.values["missing"]) == ("dropped", [("age", 1100), ("pay", 300)])
    assert pd.Series([note]).str.contains("age").all()


def test_the_singular_follows_the_count_or_else_the_list():
    assert DROPPED(count=1, total=9, missing=[("a", 1), ("b", 1)]).startswith("1 of 9 rows was")
    assert ALIASED(names=["a"]) == "'a' is aliased."
    assert ALIASED(names=["a", "b", "c"]) == "'a', 'b' and 1 more are aliased."


def test_numbers_take_the_styles_of_the_tables():
    styled = Template("styled", "{x:number.3}, {x:percent.0}, {x:.2f}, {x:p}, {n:count(class, classes)}.")
    assert styled(x=0.12345, n=2) == "0.123, 12%, 0.12, p = 0.12, 2 classes."


def test_braces_in_a_users_name_stay_text():
    assert DROPPED(count=2, total=3, missing=[("{total}", 2)]).endswith("{total} in 2.")


def test_notes_are_found_by_code_whatever_their_words():
    notes = [MESSAGE(text="'a' is aliased."), Template("aliased", "Other words.")()]
    assert ALIASED.among(notes) == ["Other words."]
    assert ALIASED.removed_from(notes) == ["'a' is aliased."]


def test_a_copy_keeps_the_code():
    note = ALIASED(names=["a"])
    for other in (pickle.loads(pickle.dumps(note)), copy.deepcopy(note)):
        assert (other, other.code, other.values) == (note, "aliased", {"names": ["a"]})


def test_no_two_templates_in_the_package_share_a_code():
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in Path(mk.__file__).parent.rglob("*.py")]
    calls = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)]
    codes = Counter(ast.unparse(call.args[0]) for call in calls if ast.unparse(call.func) == "Template")
    assert codes["'optimistic'"] == 1
    assert [code for code, count in codes.items() if count > 1] == []
