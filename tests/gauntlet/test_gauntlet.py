"""The library against a separately written provider, which scores a long tool loop from the outside."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.outside

AGENT = Path(__file__).with_name("library_agent.py")


@pytest.fixture
def gauntlet():
    """Runs the agent under a preset, and gives each scenario's result by name."""
    folder = os.environ.get("FOLDLOG_GAUNTLET") or pytest.skip("FOLDLOG_GAUNTLET is not set")

    def gauntlet(preset, *options):
        command = [sys.executable, Path(folder, "gauntlet.py"), "--json", *options]
        done = subprocess.run([*command, "--", sys.executable, AGENT, preset], capture_output=True, text=True)
        assert done.stdout, done.stderr
        return {result["name"]: result for result in map(json.loads, done.stdout.splitlines())}

    return gauntlet


def faults_in(results):
    return {
        name: (result["faults"], result["stderr"]) for name, result in results.items() if result["faults"]
    }


def test_the_default_policy_is_clean_on_every_scenario_and_its_folds_use_the_cache(gauntlet):
    results = gauntlet("default")
    assert (len(results), faults_in(results)) == (18, {})
    steady, roomy = results["steady"], results["roomy"]
    assert steady["summaries"] > roomy["summaries"] == 0
    assert steady["uncached_tokens"] <= 1.15 * roomy["uncached_tokens"]


def test_provider_decides_is_clean_with_a_target_of_half_the_window(gauntlet):
    results = gauntlet("provider_decides", "--only", "steady,parallel-calls,giant-result")
    assert (len(results), faults_in(results)) == (3, {})
