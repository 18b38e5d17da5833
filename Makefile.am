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

# "make lint LINT_PATHS='util prov/base'" looks at those files or folders only.
lint: config.h
	@$(top_srcdir)/.ci/lint $(LINT_PATHS) -- $(LINT_CPPFLAGS)
