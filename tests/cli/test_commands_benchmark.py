import inspect

import bugspy
from benchmarks import commands
from bugspy.cli.app import COMMANDS


def test_the_benchmark_has_a_row_for_every_command_and_function(tmp_path):
    assert {command.__name__.replace("_", "-") for command in COMMANDS} <= set(commands.COMMANDS)
    rows = {name.split()[0] for name in commands.functions(commands.Inputs(tmp_path / "small", "small"))}
    methods = {f"Fit.{name}" for name, member in vars(bugspy.Fit).items() if inspect.isfunction(member)}
    public = {name for name in methods if not name.startswith(("Fit._", "Fit.plot_"))} | set(bugspy.__all__)
    assert public - rows == {"BugsError", "BugsWarning", "Fit"}
