"""Prints the words of a recording. With no recording, it only fetches the model.

Arguments: the model's folder, and an Opus file.
"""

import subprocess
import sys

import numpy
from transformers import pipeline

TASK = "automatic-speech-recognition"

folder, *recording = sys.argv[1:]
if recording:
    decode = ["opusdec", "--quiet", "--rate", "16000", "--float", *recording, "-"]
    samples = numpy.frombuffer(subprocess.check_output(decode), numpy.float32)
    print(pipeline(TASK, folder)(samples.copy())["text"])
else:
    pipeline(TASK, "openai/whisper-tiny").save_pretrained(folder)
