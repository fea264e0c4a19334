/* Runs clang: once to learn which headers are missing, once to preprocess, and then on the kernel's slice.
 *
 * The target is SPIR, which passes every struct through memory and has no types that the source does not. No
 * system header is read: the prelude stands for them all. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/files.h"
#include "base/packages.h"
#include "base/process.h"
#include "compiler/front/llvm/slice.h"
#include "embedded.h"
#include "runtime/cpu/cc_find.h"

enum { LARGEST_OUTPUT = 64 << 20, MOST_ROUNDS = 16, NEWEST_RELEASE = 30, OLDEST_RELEASE = 14 };

/* Empty headers lie this deep in the temporary folder, so that a name may begin with as many "../". */
static const char STUBS[] = "stubs/1/2/3/4";
enum { STUB_DEPTH = 4 };

gradyn_status clang_find(char *path, gradyn_error *error) {
    const char *chosen = secure_getenv("GRADYN_CLANG");
    if (chosen && *chosen)
        return process_find(chosen, path) ? GRADYN_OK
                                          : fail(error, GRADYN_COMPILER_FAILED,
                                                 "GRADYN_CLANG is '%.200s', which is not a program", chosen);
    bool found = process_find("clang", path) || packages_find("ziglang/zig", path);
    for (int release = NEWEST_RELEASE; !found && release >= OLDEST_RELEASE; release--) {
        char name[24];
        snprintf(name, sizeof name, "clang-%d", release);
        found = process_find(name, path);
    }
    return found ? GRADYN_OK
                 : fail(error, GRADYN_COMPILER_FAILED,
                        "there is no clang on the PATH; install one, name it in GRADYN_CLANG, or run `pip "
                        "install ziglang`");
}

gradyn_status clang_fail(const Translation *translation, uint32_t place, gradyn_error *error,
                         gradyn_status status, const char *cause) {
    const LineOrigin *origin = place < translation->line_count ? &translation->lines[place] : NULL;
    if (!origin || !origin->file) return fail(error, status, "%.300s: %.600s", translation->file, cause);
    return fail(error, status, "%.300s:%u: %.600s", origin->file, origin->line, cause);
}

typedef struct {
    char program[PATH_MAX];
    ProcessGroup group;
    ClangJob job;
    const gradyn_cancel *cancel;
    Translation *result;
    Kept **kept;
} ClangRun;

static const char *temporary(Arena *arena, const ClangRun *run, const char *name) {
    return text_format(arena, "%s/%s", run->group.folder, name);
}

static const char *write_file(Arena *arena, const ClangRun *run, const char *name, const char *text) {
    const char *path = temporary(arena, run, name);
    gradyn_error error;
    if (files_write(path, text, strlen(text), &error)) trap_throw(arena_trap(arena), &error);
    return path;
}

/* NULL if there is no such file. */
static char *read_file(Arena *arena, const char *path) {
    void *bytes;
    size_t size;
    gradyn_error error;
    gradyn_status status = files_read(path, LARGEST_OUTPUT, &bytes, &size, &error);
    if (status == GRADYN_NO_MEMORY) trap_throw(arena_trap(arena), &error);
    return status ? NULL : arena_copy(arena, trap_hold(arena_trap(arena), bytes), size + 1, 1);
}

typedef LIST(const char *) ClangWords;

/* Returns what clang wrote, or NULL and its log. */
static char *run_clang(Arena *arena, const ClangRun *run, ClangWords words, const char *const *more,
                       char **log) {
    static const char *const common[] = {"-x",
                                         "c++",
                                         "-std=gnu++17",
                                         "-target",
                                         "spir64",
                                         "-nostdinc",
                                         "-w",
                                         "-Wno-register",
                                         "-Wno-c++11-narrowing",
                                         "-fno-caret-diagnostics",
                                         "-fno-color-diagnostics",
                                         "-ferror-limit=0"};
    const char *output = temporary(arena, run, "output"), *log_path = temporary(arena, run, "log");
    ClangWords command = {0};
    PUSH(arena, command, run->program);
    if (cc_is_zig(run->program)) PUSH(arena, command, "clang");
    for (size_t i = 0; i < COUNT_OF(common); i++) PUSH(arena, command, common[i]);
    for (size_t i = 0; i < words.count; i++) PUSH(arena, command, words.items[i]);
    while (*more) PUSH(arena, command, *more++);
    PUSH(arena, command, "-o");
    PUSH(arena, command, output);
    PUSH(arena, command, NULL);
    remove(output);
    remove(log_path);
    Process process;
    gradyn_error error;
    int code = process_spawn(&run->group, &process, command.items, log_path);
    if (code)
        fail(&error, GRADYN_COMPILER_FAILED, "%.300s: cannot start %.300s: %s", run->job.source.file,
             run->program, strerror(code));
    if (code || process_wait(&process, 1, run->cancel, &(size_t){0}, &error))
        trap_throw(arena_trap(arena), &error);
    if (!(*log = read_file(arena, log_path))) *log = NEW(arena, char, 1);
    return process.code ? NULL : read_file(arena, output);
}

/* Makes an empty header for each relative name in a rule for make. They are searched last. */
static void make_stubs(Arena *arena, const ClangRun *run, char *rule) {
    char *rest;
    for (char *name = strtok_r(rule, " \n", &rest); name; name = strtok_r(NULL, " \n", &rest)) {
        int ascents = 0;
        for (const char *at = name; (at = strstr(at, "..")); at++) ascents++;
        if (*name == '/' || *name == '\\' || ascents > STUB_DEPTH) continue;
        const char *path = text_format(arena, "%s/%s/%s", run->group.folder, STUBS, name);
        if (!files_make_folder(text_format(arena, "%.*s", (int)(strrchr(path, '/') - path), path), NULL))
            files_write(path, "", 0, NULL);
    }
}

static const char *write_prelude(Arena *arena, const ClangRun *run) {
    Text text = {.arena = arena};
    text_add(&text, "%s%s", embedded_cuda_prelude, embedded_cuda_groups);
    for (const char *const *define = run->job.define; define && *define; define++) {
        size_t length = strcspn(*define, "=");
        if (!length || strpbrk(*define, "\r\n"))
            trap_raise(arena_trap(arena), GRADYN_BAD_ARGUMENT,
                       "'%.80s' is no definition: write NAME or NAME=VALUE, on one line", *define);
        text_add(&text, "#undef %.*s\n#define %.*s %s\n\n", (int)strcspn(*define, "=("), *define, (int)length,
                 *define, (*define)[length] ? *define + length + 1 : "1");
    }
    return write_file(arena, run, "prelude.h", text.bytes);
}

static _Noreturn void refuse(Arena *arena, const char *file, const char *message) {
    gradyn_error error;
    fail(&error, GRADYN_BAD_MODEL, "%s%s%s", file ? file : "", file ? ": " : "", message);
    trap_throw(arena_trap(arena), &error);
}

static char *preprocess(Arena *arena, const ClangRun *run, const char *main, const char *prelude) {
    const char *file = run->job.source.file, *slash = strrchr(file, '/');
    ClangWords words = {0};
    if (*file != '<')
        PUSH(arena, words,
             text_format(arena, "-I%.*s", slash ? (int)(slash - file + 1) : 2, slash ? file : "./"));
    for (const char *const *folder = run->job.include; folder && *folder; folder++)
        PUSH(arena, words, text_format(arena, "-I%s%s", **folder == '/' ? "" : "./", *folder));
    const char *const fixed[] = {"-idirafter", temporary(arena, run, STUBS), "-include", prelude, main};
    for (size_t i = 0; i < COUNT_OF(fixed); i++) PUSH(arena, words, fixed[i]);
    char *log, *text = run_clang(arena, run, words, (const char *const[]){"-M", "-MG", NULL}, &log);
    if (text) make_stubs(arena, run, text);
    if (text && (text = run_clang(arena, run, words, (const char *const[]){"-E", NULL}, &log))) return text;
    char *line = strstr(log, "error: ");
    if (!line)
        trap_raise(arena_trap(arena), GRADYN_COMPILER_FAILED, "%.300s failed: %.300s", run->program, log);
    while (line > log && line[-1] != '\n') line--;
    line[strcspn(line, "\n")] = 0;
    bool in_main = !strncmp(line, main, strlen(main));
    refuse(arena, NULL, text_format(arena, "%s%s", in_main ? file : "", line + (in_main ? strlen(main) : 0)));
}

static const char *only_kernel(const CppFile *file, const char *path) {
    Text names = {.arena = file->arena};
    size_t count = 0;
    for (const CppDeclaration *at = file->declarations.items;
         at < file->declarations.items + file->declarations.count; at++) {
        const CppToken *name = &file->tokens.items[at->name];
        if (at->is_kernel && at->body)
            text_add(&names, "%s%.*s", count++ ? ", " : "", (int)name->length, name->text);
    }
    if (count == 1) return names.bytes;
    refuse(file->arena, path,
           count ? text_format(file->arena, "there are several kernels, so name one: %.400s", names.bytes)
                 : "there is no __global__ function, so name the function to take");
}

static void keep_translation(Trap *trap, const ClangRun *run, CppFile *file, const char *module) {
    const char *last = NULL, *copy = NULL;
    for (LineOrigin *origin = file->lines.items; origin < file->lines.items + file->lines.count; origin++) {
        if (origin->file != last) copy = (last = origin->file) ? kept_text(trap, run->kept, last) : NULL;
        origin->file = copy;
    }
    for (size_t i = 0; i < file->rejections.count; i++) {
        Rejection *own = &file->rejections.items[i];
        *own = (Rejection){kept_text(trap, run->kept, own->name), kept_text(trap, run->kept, own->message)};
    }
    *run->result = (Translation){
        run->job.source.file,
        kept_text(trap, run->kept, module),
        strlen(module),
        kept_add(trap, run->kept, file->lines.items, file->lines.count, sizeof(LineOrigin)),
        file->lines.count,
        kept_add(trap, run->kept, file->rejections.items, file->rejections.count, sizeof(Rejection)),
        file->rejections.count,
        file->warnings.size ? kept_text(trap, run->kept, file->warnings.bytes + 2) : NULL};
}

static void dump(Arena *arena, const char *name, const char *text) {
    const char *folder = getenv("GRADYN_DUMP");
    if (folder && *folder && !files_make_folder(folder, NULL))
        files_write(text_format(arena, "%s/%s", folder, name), text, strlen(text), NULL);
}

static void translate(Trap *trap, void *context) {
    const ClangRun *run = context;
    const ClangJob *job = &run->job;
    trap_watch(trap, run->cancel);
    Arena *arena = arena_create(trap);
    const char *prelude = write_prelude(arena, run),
               *main = write_file(arena, run, "gradyn-kernel.cu", job->source.text);
    Text text = {.arena = arena};
    text_add(&text, "%s\n# 1 \"<entries>\"\n;\n", preprocess(arena, run, main, prelude));
    uint32_t first_entry = 1;
    for (size_t i = 0; i < text.size; i++) first_entry += text.bytes[i] == '\n';
    const char **names = NEW(arena, const char *, job->count);
    uint32_t *lines = NEW(arena, uint32_t, job->count);
    for (size_t i = 0; i < job->count; i++) {
        const char *name =
            job->names[i]
                ? job->names[i]
                : only_kernel(cpp_read(arena, text.bytes, main, job->source.file, prelude), job->source.file);
        const char *colon = strrchr(name, ':');
        if (colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")])
            lines[i] = (uint32_t)strtoul(colon + 1, NULL, 10);
        names[i] = lines[i] ? text_format(arena, "%.*s", (int)(colon - name), name) : name;
        text_add(&text, "auto gradyn_entry_%zu = &%s;\ngradyn_unknown *gradyn_keep_%zu;\n", i, names[i], i);
    }
    CppFile *file = cpp_read(arena, text.bytes, main, job->source.file, prelude);
    file->first_entry = first_entry;
    for (size_t i = 0; i < job->count; i++) slice_choose(file, names[i], lines[i]);
    slice_reach(file);
    for (int round = 0; round < MOST_ROUNDS; round++) {
        Text slice = slice_write(file);
        const char *path = write_file(arena, run, "slice.cpp", slice.bytes);
        char *log, *module = run_clang(arena, run, (ClangWords){0},
                                       (const char *const[]){"-S", "-emit-llvm", "-O0", "-g",
                                                             "-fstandalone-debug", "-fno-discard-value-names",
                                                             "-fno-exceptions", "-fno-rtti", "-fno-builtin",
                                                             "-fno-math-errno", "-ffp-contract=off",
                                                             "-fno-threadsafe-statics", "-undef", "-Xclang",
                                                             "-disable-llvm-passes", path, NULL},
                                       &log);
        if (module) {
            dump(arena, "slice.cpp", slice.bytes);
            dump(arena, "slice.ll", module);
            keep_translation(trap, run, file, module);
            return;
        }
        const char *message = slice_mend(file, log, path);
        bool has_place = false;
        for (size_t i = 0; message && i < file->rejections.count; i++)
            has_place |= message == file->rejections.items[i].message;
        if (message) refuse(arena, has_place ? NULL : job->source.file, message);
    }
    refuse(arena, NULL,
           file->rejections.count ? file->rejections.items->message : "clang keeps finding faults");
}

Translation clang_translate(Trap *trap, Kept **kept, ClangJob job) {
    Translation translation;
    ClangRun run = {.job = job, trap_cancel(trap), &translation, kept};
    gradyn_error error;
    if (clang_find(run.program, &error) || process_open_group(&run.group, &error)) trap_throw(trap, &error);
    /* A trap of its own, so that the folder is removed whatever happens. */
    gradyn_status status = trap_run(job.source.file, (size_t)2 << 30, translate, &run, &error);
    process_close_group(&run.group);
    if (status) trap_throw(trap, &error);
    return translation;
}
