"""Times tensorc beside ONNX Runtime, OpenVINO and NumPy. Run `python -m benchmarks --help`.

To add a measurement, describe the computation in `cases` and list it in `groups`.
`python -m benchmarks.publish` writes results into the performance page.
"""

import os
import sys

# Both peers report usage to their makers unless told otherwise before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # makes its import fail
