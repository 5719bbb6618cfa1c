// The calls of libnvrtc that opforge makes, served by g++. Each library is kept under the hash of its source.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

using std::string;

namespace {

enum Status { SUCCESS = 0, INVALID_OPTION = 5, COMPILATION = 6 };

struct Program {
    string source, log, cubin, ptx;
};

const std::vector<int> ARCHITECTURES =
    MAJOR == 12 ? std::vector{50, 60, 70, 75, 80, 86, 89, 90} : std::vector{75, 80, 86, 89, 90, 100, 120};

const char* const NAME_LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
// Pedantic, since NVRTC lacks extensions such as empty arrays.
const char* const COMPILER =
    "g++ -std=c++17 -O0 -pipe -shared -fPIC -nostdlib -fno-exceptions -fno-strict-aliasing -ffp-contract=off "
    "-fsanitize=kernel-address --param asan-instrumentation-with-call-threshold=0 --param asan-stack=0 "
    "--param asan-globals=0 -fsanitize=alignment,signed-integer-overflow "
    "-pedantic-errors -fno-gnu-unique -Wl,-Bsymbolic -include " FOLDER "/device.h -x c++ ";
const char* const LIBRARIES = " -x none " FOLDER "/libcuda.so -lm -lc -lgcc 2>&1";

// Turns `asm("cvt.f32.f16 %0, %1;" : "=f"(a) : "h"(b))` into `stand_in::cvt_f32_f16_f_h(a, b)`.
void replace_ptx(string& source) {
    for (size_t at = 0; (at = source.find("asm(\"", at)) != string::npos; at++) {
        char name[64], to[64], from[64], to_kind, from_kind;
        int length = 0;
        sscanf(&source[at], "asm(\"%63s %%0, %%1;\" : \"=%c\"(%63[^)]) : \"%c\"(%63[^)]))%n", name, &to_kind, to,
               &from_kind, from, &length);
        if (!length) continue;
        while (char* dot = strchr(name, '.')) *dot = '_';
        source.replace(at, length, "stand_in::" + string(name) + '_' + to_kind + '_' + from_kind + '(' + to + ',' + from + ')');
    }
}

// For each kernel, a function that unpacks its parameters and one that describes them.
string entries(const string& source) {
    string entries;
    for (size_t at = 0; (at = source.find("__global__ void ", at)) != string::npos;) {
        at += strlen("__global__ void ");
        if (source.compare(at, 17, "__launch_bounds__") == 0) at = source.find(") ", at) + 2;
        string name = source.substr(at, source.find_first_not_of(NAME_LETTERS, at) - at);
        entries += "\nextern \"C\" bool enter_" + name + "(stand_in::Parameters all) { return stand_in::enter(" + name + ", all); }";
        entries += "\nextern \"C\" bool describe_" + name + "(unsigned long index, unsigned long* offset, unsigned long* size) {" +
                   " return stand_in::describe(" + name + ", index, offset, size); }";
    }
    return entries;
}

Status copy(const string& text, char* to) { return memcpy(to, text.c_str(), text.size() + 1), SUCCESS; }

}  // namespace

extern "C" {

// No real minor version, so that the two never share an entry of a cache.
Status nvrtcVersion(int* major, int* minor) { return *major = MAJOR, *minor = 99, SUCCESS; }
Status nvrtcGetNumSupportedArchs(int* count) { return *count = ARCHITECTURES.size(), SUCCESS; }
Status nvrtcGetSupportedArchs(int* all) { return std::copy(ARCHITECTURES.begin(), ARCHITECTURES.end(), all), SUCCESS; }
Status nvrtcDestroyProgram(Program** program) { return delete *program, SUCCESS; }
Status nvrtcGetProgramLogSize(Program* program, size_t* size) { return *size = program->log.size() + 1, SUCCESS; }
Status nvrtcGetProgramLog(Program* program, char* log) { return copy(program->log, log); }
Status nvrtcGetCUBINSize(Program* program, size_t* size) { return *size = program->cubin.size() + 1, SUCCESS; }
Status nvrtcGetCUBIN(Program* program, char* image) { return copy(program->cubin, image); }
Status nvrtcGetPTXSize(Program* program, size_t* size) { return *size = program->ptx.size() + 1, SUCCESS; }
Status nvrtcGetPTX(Program* program, char* image) { return copy(program->ptx, image); }

Status nvrtcCreateProgram(Program** program, const char* source, const char*, int, const char**, const char**) {
    return *program = new Program{source, "", "", ""}, SUCCESS;
}

Status nvrtcCompileProgram(Program* program, int count, const char** options) {
    char kind[8];
    int target;
    if (count < 1 || sscanf(options[0], "--gpu-architecture=%7[a-z]_%d", kind, &target) != 2) return INVALID_OPTION;
    if (!std::count(ARCHITECTURES.begin(), ARCHITECTURES.end(), target)) return INVALID_OPTION;
    string source = program->source, stem = FOLDER "/kernels/" + std::to_string(std::hash<string>()(source));
    string library = stem + ".so", image = std::to_string(target) + ' ' + std::to_string(MAJOR) + ' ' + library;
    program->ptx = "compute_" + image;
    if (strcmp(kind, "sm") == 0) program->cubin = "sm_" + image;
    if (access(library.c_str(), R_OK) == 0) return SUCCESS;

    static std::atomic<int> compilations;
    string draft = stem + '-' + std::to_string(getpid()) + '-' + std::to_string(compilations++);
    replace_ptx(source);
    FILE* file = fopen((draft + ".cu").c_str(), "w");
    if (!file) return COMPILATION;
    fputs((source + entries(source)).c_str(), file), fclose(file);
    FILE* compiler = popen((COMPILER + draft + ".cu -o " + draft + LIBRARIES).c_str(), "r");
    if (!compiler) return COMPILATION;
    for (int letter; (letter = fgetc(compiler)) != EOF;) program->log += char(letter);
    bool compiled = pclose(compiler) == 0;
    rename((draft + ".cu").c_str(), (stem + ".cu").c_str());
    return compiled && rename(draft.c_str(), library.c_str()) == 0 ? SUCCESS : COMPILATION;
}
}
