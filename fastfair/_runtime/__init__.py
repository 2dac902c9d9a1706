"""The native module, devices, ranks, files and checks of arguments."""
