from library.supported import PAGE, current_page


def test_the_manual_lists_what_the_table_holds():
    assert PAGE.read_text("utf-8") == current_page(), "run PYTHONPATH=tests python tests/library/supported.py"
