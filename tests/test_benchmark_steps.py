import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

steps = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/steps.py")))


def test_steps_resume_after_the_time_limit_and_a_failure_is_reported(tmp_path):
    def python(code):
        return [sys.executable, "-S", "-c", f"import os, time; os.chdir({str(tmp_path)!r}); {code}"]

    plan = {
        "first": python("print('figure', os.path.exists('ran')); open('ran', 'w')"),
        "broken": python("raise SystemExit('the cause')"),
        "slow": python("time.sleep(0 if os.path.exists('go') else 60); print('done')"),
        "last": python("pass"),
    }

    def reached():
        return [steps.status(tmp_path, name) for name in plan]

    steps.run({name: plan[name] for name in ("first", "broken")}, tmp_path, None)
    steps.run(plan, tmp_path, 0.2)
    assert reached() == ["passed", "failed", "waiting", "waiting"]
    (tmp_path / "go").touch()
    steps.run(plan, tmp_path, None)
    assert reached() == ["passed", "failed", "passed", "passed"]
    lines = steps.report(plan, tmp_path).splitlines()
    assert {"| broken | failed |", "    figure False", "    the cause", "    done"} <= {*lines}
