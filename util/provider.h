/* provider.h: where the provider is that belongs to this command. */
#ifndef RS_UTIL_PROVIDER_H
#define RS_UTIL_PROVIDER_H

#include <stdbool.h>

/* Returns the absolute path of its folder, which the caller frees. Exits if there is none. */
char *rs_provider_find_folder(void);

/* Returns FI_PROVIDER_PATH with that folder first, for the caller to free. */
char *rs_provider_make_path(void);
bool rs_provider_is_in_path(const char *path);

/* Tries to load it, after libfabric. Returns NULL, or why it cannot, for the caller to free. */
char *rs_provider_explain(void);

#endif
