/* SPDX-License-Identifier: MIT */
/* Reading PAM's configuration, to learn whether limits.conf applies to a service. */
#ifndef TOOLS_PAM_SERVICE_H
#define TOOLS_PAM_SERVICE_H

/* Whether a PAM service loads pam_limits: 1, 0, or -errno. */
int pam_service_has_limits(const char *service);

#endif /* TOOLS_PAM_SERVICE_H */
