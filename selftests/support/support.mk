# SPDX-License-Identifier: GPL-2.0-only

SUPPORT_SOURCES += $(TOP)/demo/loopback.c
TEST_LIBS += -luring
