"""What the compiled `oarlock races` becomes."""

from .races import main

main()
