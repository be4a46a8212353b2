import os
import subprocess
import sys

DECODE = """
import sys, vocoder
with vocoder.Vocoder.load(sys.argv[1], device=sys.argv[2], precision="fp32") as model:
    assert model.decode(model.takes.example(20)).std() > 0
print("numba" in sys.modules)
"""


def imports_numba(model, device="cpu", **variables):
    command = [sys.executable, "-c", DECODE, model, device]
    return subprocess.check_output(command, env=os.environ | variables, text=True).strip() == "True"


def test_a_later_start_or_a_new_model_compiles_nothing(small_bigvgan):
    imports_numba("starter")
    assert not imports_numba(small_bigvgan())


def test_neither_an_unusable_cache_nor_a_disabled_numba_stops_a_decode(tmp_path):
    (tmp_path / "file").touch()
    assert imports_numba("starter", XDG_CACHE_HOME=str(tmp_path / "file"), NUMBA_DISABLE_JIT="1")


def test_a_gpu_run_needs_no_numba(small_bigvgan, vulkan_device, empty_cache):
    assert not imports_numba(small_bigvgan(), "vulkan")
