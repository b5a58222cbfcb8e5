# SPDX-License-Identifier: MIT
#
# The parts of the command that watch programs from outside. A board's build has them too.

OBSERVE_LIBS = $(call libs,libunwind-generic capstone liblzma) -lsupc++
