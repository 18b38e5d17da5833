AC_PREREQ([2.69])
AC_INIT([ripstop], [0.1.0])
AC_CONFIG_SRCDIR([include/rdma/fi_ext_ripstop.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([foreign subdir-objects -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_AWK
AM_PROG_AR
LT_INIT([disable-static pic-only])

AC_ARG_ENABLE([werror],
	[AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

dnl RS_REQUIRE(PREFIX, pkg-config module, Debian package, RPM package)
AC_DEFUN([RS_REQUIRE], [PKG_CHECK_MODULES([$1], [$2], [],
	[AC_MSG_ERROR([$2 is missing: install $3 (Debian) or $4 (RPM)])])])

RS_REQUIRE([FABRIC], [libfabric >= 1.17], [libfabric-dev], [libfabric-devel])
RS_REQUIRE([SODIUM], [libsodium], [libsodium-dev], [libsodium-devel])
RS_REQUIRE([XXHASH], [libxxhash >= 0.8], [libxxhash-dev], [xxhash-devel])
RS_REQUIRE([MNL], [libmnl], [libmnl-dev], [libmnl-devel])
dnl Only their headers are used: the provider loads these two when it finds an RDMA device.
dnl libibverbs 1.11 came with rdma-core 32.
RS_REQUIRE([IBVERBS], [libibverbs >= 1.11], [libibverbs-dev], [rdma-core-devel])
RS_REQUIRE([RDMACM], [librdmacm], [librdmacm-dev], [rdma-core-devel])
AC_SEARCH_LIBS([dlopen], [dl])
dnl For the command.
RS_REQUIRE([JANSSON], [jansson >= 2.13], [libjansson-dev], [jansson-devel])
RS_REQUIRE([NCURSES], [ncursesw], [libncurses-dev], [ncurses-devel])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])
AS_IF([test "$have_cmocka" = no], [AC_MSG_WARN(
	[cmocka is missing, so "make check" leaves out the C tests: install libcmocka-dev (Debian) or libcmocka-devel (RPM)])])

dnl A release tarball holds the manual already converted.
AC_CHECK_PROG([LOWDOWN], [lowdown], [lowdown])
AS_IF([test -z "$LOWDOWN" && test ! -f "$srcdir/man/ripstop.1"],
	[AC_MSG_ERROR([lowdown is missing: install lowdown, which converts the manual])])
AM_CONDITIONAL([HAVE_LOWDOWN], [test -n "$LOWDOWN"])

dnl For the tests' MPI programs, when they are linted.
PKG_CHECK_MODULES([LINT_MPI], [ompi-c], [], [:])

dnl By default gcc copies a structure of a few hundred bytes with an instruction that is slow to start.
user_cflags=$CFLAGS
TUNING_CFLAGS=-mstringop-strategy=libcall
CFLAGS="$CFLAGS -Werror $TUNING_CFLAGS"
AC_COMPILE_IFELSE([AC_LANG_SOURCE([int any;])], [], [TUNING_CFLAGS=])
CFLAGS=$user_cflags
AC_SUBST([TUNING_CFLAGS])

AC_ARG_ENABLE([sanitize],
	[AS_HELP_STRING([--enable-sanitize=LIST],
		[build with sanitizers: address,undefined or thread])],
	[], [enable_sanitize=no])
AS_IF([test "$enable_sanitize" != no], [
	CFLAGS="$CFLAGS -fsanitize=$enable_sanitize -fno-sanitize-recover=all -fno-omit-frame-pointer"
	AC_LINK_IFELSE([AC_LANG_PROGRAM()], [], [AC_MSG_ERROR(
		[$CC cannot link with -fsanitize=$enable_sanitize: give address,undefined or thread])])
])
dnl GCC warns at every fence that ThreadSanitizer does not model it.
AS_IF([test "$enable_sanitize" = thread], [CFLAGS="$CFLAGS -Wno-tsan"])
AM_CONDITIONAL([SANITIZE], [test "$enable_sanitize" != no])
AM_CONDITIONAL([SANITIZE_THREAD], [test "$enable_sanitize" = thread])
AS_IF([test "$enable_sanitize" != no && test "$have_cmocka" = no], [AC_MSG_ERROR(
	[the sanitized tests need cmocka: install libcmocka-dev (Debian) or libcmocka-devel (RPM)])])

AC_ARG_VAR([TEST_PATTERN], [the tests that "make check" runs, as patterns such as fabtests/unit/%])
AM_CONDITIONAL([HAVE_TEST_PATTERN], [test -n "$TEST_PATTERN"])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
