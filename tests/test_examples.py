import re
import runpy


def figures(name, pattern, pytestconfig, capsys):
    runpy.run_path(str(pytestconfig.rootpath / "examples" / name))
    return [float(found) for found in re.findall(pattern, capsys.readouterr().out)]


def test_the_tuned_svm_reads_digits(pytestconfig, capsys):
    assert figures("tune_svm.py", r"accuracy: (\S+)", pytestconfig, capsys)[0] > 0.98


def test_minding_the_loss_lowers_the_cost(pytestconfig, capsys):
    plain, minded = figures("costly_diagnosis.py", r"cost (\d+)", pytestconfig, capsys)
    assert minded < plain


def test_titles_give_cartoons_away(pytestconfig, capsys):
    assert figures("classify_text.py", r"AUC: (\S+)", pytestconfig, capsys)[0] > 0.75


def test_boosting_takes_categories_and_gaps_as_they_are(pytestconfig, capsys):
    assert figures("table_with_gaps.py", r"AUC: (\S+)", pytestconfig, capsys)[0] > 0.83
