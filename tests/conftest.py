import os

from hypothesis import settings

settings.register_profile("svmpc", derandomize=True, deadline=None, database=None)
settings.load_profile("svmpc")

# The arrays are small, and idle BLAS threads spin, which disturbs the real-clock tests.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
