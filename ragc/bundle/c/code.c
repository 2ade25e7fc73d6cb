/* Picks the program for this processor, and puts its code into executable memory. */

/* As in ragc/runtime/processors.py. */
static bool runs_here(const char *target) {
#if defined(__x86_64__)
    unsigned a, b, c, d;
    __builtin_cpu_init();
    bool v3 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
              __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
    bool v4 = v3 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
              __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
              __builtin_cpu_supports("avx512vl");
    /* Older compilers have no names for these two. */
    bool vnni = v4 && __get_cpuid_count(7, 0, &a, &b, &c, &d) && (c & 1 << 11);
    bool bf16 = v4 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & 1 << 5);
    return !strcmp(target, "x86-64") || (v3 && !strcmp(target, "x86-64-v3")) ||
           (v4 && !strcmp(target, "x86-64-v4")) || (vnni && !strcmp(target, "x86-64-v4+vnni")) ||
           (bf16 && !strcmp(target, "x86-64-v4+bf16"));
#elif defined(__aarch64__)
    return !strcmp(target, "aarch64") ||
           ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) && !strcmp(target, "aarch64+dotprod"));
#else
#error "ragc runs on x86-64 and aarch64"
#endif
}

static ragc_status pick_program(const File *file, const Program **picked) {
    List list = contents_of(file)->programs;
    const Program *programs = ITEMS(Program, file, list);
    for (*picked = programs; *picked < programs + list.count; ++*picked)
        if (runs_here(text_at(file, (*picked)->target))) return RAGC_OK;
    ragc_status status = FAIL(RAGC_BAD_ENVIRONMENT, "this processor cannot run code compiled for ");
    for (int64_t i = 0; i < list.count; i++)
        say("%s%s", i ? " or " : "", text_at(file, programs[i].target));
    return status;
}

/* A program's own `malloc` comes first. It need not have been linked with the maths library. */
static void *function_named(const char *name) {
    void *function = dlsym(RTLD_DEFAULT, name);
    void *maths = function ? NULL : dlopen("libm.so.6", RTLD_NOW);
    return maths ? dlsym(maths, name) : function;
}

static ragc_status fill_pages(const File *file, const Image *image, char *pages) {
    size_t size = (size_t)image->bytes.count;
    memcpy(pages, ITEMS(char, file, image->bytes), size);
    for (int64_t i = 0; i < image->pointers.count; i++) {
        Pointer pointer = ITEMS(Pointer, file, image->pointers)[i];
        const char *name = text_at(file, pointer.function);
        void *address = pointer.function ? function_named(name) : pages + pointer.offset;
        if (!address)
            return FAIL(RAGC_BAD_ENVIRONMENT,
                        "the code calls %s, which this system's C library does not have", name);
        memcpy(pages + pointer.place, &address, sizeof address);
    }
    /* Arm does not keep its instruction cache in step with writes. */
    __builtin___clear_cache(pages, pages + size);
    if (!mprotect(pages, size, PROT_READ | PROT_EXEC)) return RAGC_OK;
    return FAIL(RAGC_BAD_ENVIRONMENT, "the system gives this process no memory that can hold code");
}

static void unload_image(const Image *image, char *pages) {
    munmap(pages, (size_t)image->bytes.count);
}

static ragc_status load_image(const File *file, const Image *image, char **loaded) {
    /* The code would get a second C library, whose memory this one cannot free. */
    if (!dlsym(RTLD_DEFAULT, "free"))
        return FAIL(RAGC_BAD_ENVIRONMENT, "the program must be linked dynamically");
    char *pages = (char *)mmap(NULL, (size_t)image->bytes.count, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return NO_MEMORY();
    ragc_status status = fill_pages(file, image, pages);
    if (status) unload_image(image, pages);
    else *loaded = pages;
    return status;
}
