"""Verdicts on real runs of bench."""

from documents import CompareTest, slowed, verdicts

# In software the device is the CPU, and another process can truly slow one run and spare the
# next. So a disturbed pair earns another run; a rule that is wrong fails on every pair.
MOST_RUNS = 5


class RealRunTest(CompareTest):
    def test_repeats_agree_and_a_planted_slowdown_shows(self):
        runs, repeat_agreed, slowdown_shown = [], False, False
        while len(runs) < MOST_RUNS and not (repeat_agreed and slowdown_shown):
            run = self.bench("1")
            for earlier in runs:
                repeat_agreed |= verdicts(self.compare(earlier, run)) in (["same"], ["too noisy"])
            runs.append(run)
            planted = verdicts(self.compare(run, slowed(run, 1.2)))
            allowed = [["slower"]] if run["results"][0]["settled"] else [["slower"], ["too noisy"]]
            self.assertIn(planted, allowed)
            slowdown_shown |= planted == ["slower"]
        self.assertTrue(repeat_agreed, [run["results"][0]["median_us"] for run in runs])
        if not slowdown_shown:
            self.skipTest("the machine was too busy for any run to settle")
