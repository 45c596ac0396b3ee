"""Tables."""

from polychrome.cli.output import styled, table


def test_columns_line_up_whatever_their_cells_hold(capsys):
    rows = [("日本語", "", "x"), (styled("a\n", "red"), "[b]", ""), ("", "", "y" * 300)]
    table(("A", "B", "C"), rows, indent=2)
    assert capsys.readouterr().out.splitlines() == [
        "  A        B     C",
        "  日本語         x",
        "  a\\n      [b]",
        "                 " + "y" * 300,
    ]


def test_a_cell_keeps_its_colour_in_a_terminal(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    table(("", ""), [(styled("a", "red"), "b")])
    assert capsys.readouterr().out == "\x1b[31ma\x1b[0m   b\n"
