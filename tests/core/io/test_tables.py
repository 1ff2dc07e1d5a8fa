from tpuml.core.io import tables


def test_formulas_stay_text_and_come_back():
    names = ["=1+1", "'=1", "@a", "plain"]
    text = tables.to_csv([["id", "n"], *([name, -1] for name in names)])
    assert text.splitlines()[1] == "'=1+1,-1"
    assert [cells[0] for _, cells in tables.from_csv(text, ["id", "n"])[1]] == names
