"""`info --check`."""

import numpy as np

from napari_lymphoma.base.errors import describe
from napari_lymphoma.batch.device_check import CHECKS, Check, check_pixels
from napari_lymphoma.cli.terminal import say
from napari_lymphoma.features.devices import cannot_run, device_name, fault_of, matching_devices


def _passes(check: Check, pixels: np.ndarray, device: str, of_cpu: dict[str, np.ndarray]) -> bool:
    try:
        values, speed = check.run(pixels, device)
    except Exception as error:  # noqa: BLE001  Whatever goes wrong is what this command is for.
        say(f"  {check.name}: FAILED. {describe(error)}")
        return False
    said = f"  {check.name}: {speed:,.0f} tiles a second"
    if device == "cpu" or check.name not in of_cpu:
        of_cpu[check.name], is_sound = values, bool(np.isfinite(values).all())
        say(f"{said}." if is_sound else f"{said}; FAILED, its {check.compared} are not numbers.")
        return is_sound
    gap = abs(values - of_cpu[check.name]).max()
    agrees = bool(gap <= check.tolerance)  # A NaN never does.
    verdict = "agrees with the CPU" if agrees else "MISMATCH with the CPU"
    say(f"{said}; {verdict} ({check.compared} differ by {gap:.4f}; the limit is {check.tolerance}).")
    return agrees


def check_devices(name: str) -> int:
    others = [device for device in matching_devices(name) if device != "cpu"]
    pixels, failed = check_pixels(), []
    of_cpu: dict[str, np.ndarray] = {}
    for device in ("cpu", *others):
        if fault_of(device):
            say(cannot_run(device))
            failed.append(device)
            continue
        say(f"{device} ({device_name(device)}):")
        passes = [_passes(check, pixels, device, of_cpu) for check in CHECKS]
        failed += [] if all(passes) else [device]
    if failed:
        say(f"Do not use {', '.join(failed)}: choose another with --device, or under Advanced in the window.")
    else:
        say("Every device agrees with the CPU." if others else "The CPU works. No GPU was tried.")
    return int(bool(failed))
