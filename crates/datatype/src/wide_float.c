/* Arithmetic on the two floating-point types that stable Rust lacks. See wide_float.rs. */
#include <float.h>
#include <string.h>

typedef struct {
    unsigned char bytes[16];
} wide;

#if LDBL_MANT_DIG == 113
typedef long double quad;
#define LONG_DOUBLE_BYTES 16
#else
typedef __float128 quad;
#define LONG_DOUBLE_BYTES 10
#endif

/* Padding is stored as zeros, so that equal values have equal bytes. */
#define DEFINE(name, type, significant_bytes)                                                      \
    static type load_##name(wide from) {                                                           \
        type value;                                                                                \
        memcpy(&value, &from, sizeof value);                                                       \
        return value;                                                                              \
    }                                                                                              \
    static wide store_##name(type value) {                                                         \
        wide to = {{0}};                                                                           \
        memcpy(&to, &value, significant_bytes);                                                    \
        return to;                                                                                 \
    }                                                                                              \
    wide weft_##name##_add(wide a, wide b) { return store_##name(load_##name(a) + load_##name(b)); } \
    wide weft_##name##_sub(wide a, wide b) { return store_##name(load_##name(a) - load_##name(b)); } \
    wide weft_##name##_mul(wide a, wide b) { return store_##name(load_##name(a) * load_##name(b)); } \
    _Bool weft_##name##_less(wide a, wide b) { return load_##name(a) < load_##name(b); }

DEFINE(long_double, long double, LONG_DOUBLE_BYTES)
DEFINE(quad, quad, 16)

wide weft_long_double_to_quad(wide value) { return store_quad(load_long_double(value)); }
wide weft_quad_to_long_double(wide value) { return store_long_double(load_quad(value)); }
