ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/include -I$(top_srcdir)/prov \
	$(FABRIC_CFLAGS) $(SODIUM_CFLAGS) $(XXHASH_CFLAGS) $(MNL_CFLAGS) \
	$(IBVERBS_CFLAGS) $(RDMACM_CFLAGS) $(JANSSON_CFLAGS)
AM_CPPFLAGS += -DRS_SITE_FILE='"$(sysconfdir)/ripstop.conf"'
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wno-unused-parameter $(WERROR)

rdmaincludedir = $(includedir)/rdma
rdmainclude_HEADERS = include/rdma/fi_ext_ripstop.h

bin_PROGRAMS =
check_PROGRAMS =
check_LTLIBRARIES =
noinst_LTLIBRARIES =
EXTRA_PROGRAMS =
EXTRA_DIST = autogen.sh .ci/lint .ci/run .clang-format .clang-tidy \
	contrib/demo contrib/setup.sh contrib/test
CLEANFILES =
TESTS =

# What clang-tidy needs to read every C file. A folder whose files need more adds it here.
LINT_CPPFLAGS = -std=gnu11 $(DEFS) -I$(abs_top_builddir) -I$(top_srcdir) -I$(top_srcdir)/fabtests \
	$(AM_CPPFLAGS) $(CMOCKA_CFLAGS) $(patsubst -I%,-isystem %,$(LINT_MPI_CFLAGS))

include man/Makefile.include
include prov/Makefile.include
include util/Makefile.include
include contrib/packaging/Makefile.include
include fabtests/Makefile.include

# These have folders compiled in. Were they named outright, automake would leave out their rules.
objects_with_folders = $(filter %-settings.lo %-provider.$(OBJEXT), \
	$(libripstop_la_OBJECTS) $(util_ripstop_OBJECTS))
$(objects_with_folders): Makefile

# Automake leaves out of a tarball the files of tests that this build leaves out.
if HAVE_CMOCKA
if !SANITIZE
may_dist = yes
endif
endif
dist-hook:
	@test '$(may_dist)' = yes || { echo 'The tarball would lack files of the tests:' \
		'configure with cmocka, and without --enable-sanitize' >&2; exit 1; }

# "make lint LINT_PATHS='util prov/base'" looks at those files or folders only.
lint: config.h
	@$(top_srcdir)/.ci/lint $(LINT_PATHS) -- $(LINT_CPPFLAGS)
