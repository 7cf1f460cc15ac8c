"""python -m gpuforest"""

import sys

from gpuforest._command import main

sys.exit(main())
