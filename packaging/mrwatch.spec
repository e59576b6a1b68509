# SPDX-License-Identifier: MIT
# ./run package rpm fills in the version.
Name:           mrwatch
Version:        @VERSION@
Release:        1%{?dist}
Summary:        RDMA registration cache kept coherent by a kernel module
License:        MIT
Source0:        mrwatch-%{version}.tar.gz
BuildRequires:  gcc make gawk pkgconfig(libibverbs) pkgconfig(liburcu-bp)
BuildRequires:  pkgconfig(libfabric) pkgconfig(ucx) elfutils-devel slurm-devel

%global about mrwatch keeps RDMA registration caches coherent with a process's address\
space, without hooking the allocator.
%global folders PREFIX=%{_prefix} LIBDIR=%{_libdir} MANDIR=%{_mandir}
%global dkms_remove [ ! -d /var/lib/dkms/mrwatch/%{version} ] || dkms remove -m mrwatch -v %{version} --all || :

%description
%{about}

%package dkms
Summary:        Kernel module that reports mapping changes, as DKMS source
License:        GPL-2.0-only
BuildArch:      noarch
Requires:       dkms
Requires(posttrans): dkms
Requires(preun): dkms

%description dkms
%{about} This package builds the modules for each
kernel, loads mrwatch at boot, and sets the permissions of its device.

%package -n libmrwatch
Summary:        RDMA registration cache and mapping monitor

%description -n libmrwatch
%{about} This package holds the shared library.

%package -n libmrwatch-verbs
Summary:        libibverbs backend for the mrwatch registration cache
Requires:       libmrwatch%{?_isa} = %{version}-%{release}

%description -n libmrwatch-verbs
%{about} This package holds the libibverbs backend.

%package -n libmrwatch-devel
Summary:        Development files for the mrwatch libraries
Requires:       libmrwatch-verbs%{?_isa} = %{version}-%{release}
Requires:       mrwatch-adapters%{?_isa} = %{version}-%{release}

%description -n libmrwatch-devel
%{about} This package holds the headers, static
libraries, pkg-config files and manual pages.

%package tools
Summary:        Command to check, observe and use mrwatch
Recommends:     kmod
Recommends:     mrwatch-adapters%{?_isa} = %{version}-%{release}

%description tools
%{about} This package holds the mrwatch command.

%package adapters
Summary:        Adapters that make communication middleware use mrwatch
Requires:       libmrwatch%{?_isa} = %{version}-%{release}
Recommends:     elfutils-libs

%description adapters
%{about} This package holds the adapters for
libfabric, UCX and Open MPI, the audit, and the plug-in for Slurm.

%prep
%setup -q

%build
%set_build_flags
%make_build %{folders}

%install
%make_install install-dkms %{folders}

# On an upgrade or a reinstallation, rpm runs the old package's preun after the new one's post.
# Only posttrans comes later, and by then the transaction's kernel headers are there too.
%posttrans dkms
dkms add -m mrwatch -v %{version}
for kernel in $(ls /lib/modules); do
        [ ! -e "/lib/modules/$kernel/build" ] || dkms install -m mrwatch -v %{version} -k "$kernel"
done
dkms status -m mrwatch -v %{version} -k "$(uname -r)" | grep -q installed ||
        echo "mrwatch is not built for $(uname -r), the running kernel: see mrwatch doctor" >&2

%preun dkms
%{dkms_remove}

# DKMS does not let an older module replace a newer one, so make way for a downgrade.
%triggerprein dkms -- mrwatch-dkms < %{version}
%{dkms_remove}

%post -n libmrwatch -p /sbin/ldconfig
%postun -n libmrwatch -p /sbin/ldconfig
%post -n libmrwatch-verbs -p /sbin/ldconfig
%postun -n libmrwatch-verbs -p /sbin/ldconfig
%post adapters -p /sbin/ldconfig
%postun adapters -p /sbin/ldconfig

%files dkms
%license LICENSES/*
/usr/src/mrwatch-%{version}
/usr/lib/udev/rules.d/60-mrwatch.rules
/usr/lib/modules-load.d/mrwatch.conf

%files -n libmrwatch
%license LICENSES/MIT.txt
%{_libdir}/libmrwatch.so.*

%files -n libmrwatch-verbs
%{_libdir}/libmrwatch-verbs.so.*

%files -n libmrwatch-devel
%doc examples/*.c
%{_includedir}/mrwatch
%{_includedir}/linux/mrwatch.h
%{_libdir}/libmrwatch*.a
%{_libdir}/libmrwatch.so
%{_libdir}/libmrwatch-verbs.so
%{_libdir}/libmrwatch-libfabric.so
%{_libdir}/pkgconfig/*.pc
%{_mandir}/man3/*
%{_mandir}/man4/*

%files tools
%license LICENSES/MIT.txt
%doc README.md CHANGELOG.md SECURITY.md docs patches
%{_bindir}/mrwatch
%{_datadir}/bash-completion/completions/mrwatch
%{_mandir}/man1/*

%files adapters
%{_libdir}/mrwatch
%{_libdir}/libmrwatch-audit.so.*
%{_libdir}/libmrwatch-libfabric.so.*
%{_libdir}/libmrwatch-preload.so.*
