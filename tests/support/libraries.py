"""Small real ELF files, built with gcc, in the layouts that ROCm comes in."""

import subprocess

from tests.support.commands import program

HIP, COMGR, HSA = "libamdhip64.so.7", "libamd_comgr.so.3", "libhsa-runtime64.so.1"

_RUNTIME = f"""
#include <dlfcn.h>
int hsa_init(void);
int hipInit(void) {{ return hsa_init() + !dlopen("{COMGR}", RTLD_NOW); }}
"""
_APPLICATION = """
#include <stdio.h>
int hipInit(void);
int main(void) {
  hipInit();
  FILE *maps = fopen("/proc/self/maps", "r");
  for (int c; (c = fgetc(maps)) != EOF;) putchar(c);
}
"""


def compile_c(output, source, *flags):
    output.parent.mkdir(parents=True, exist_ok=True)
    command = [program("gcc"), "-x", "c", "-", "-x", "none", "-o", output, *map(str, flags)]
    subprocess.run(command, input=source.encode(), check=True)
    return output


def library(path, source, *flags, version=""):
    """With `version`, the real file has a longer name and `path` links to it."""
    real = compile_c(
        path.with_name(path.name + version),
        source,
        "-shared",
        "-fPIC",
        f"-Wl,-soname,{path.name}",
        *flags,
    )
    if version:
        path.symlink_to(real.name)
    return path


def install(folder, *, comgr=True, hip_version=".15.26300", flags=(), extra=""):
    """A runtime that links HSA and opens comgr by name, as the real one does."""
    hsa = library(folder / HSA, "int hsa_init(void) { return 0; }")
    if comgr:
        library(folder / COMGR, "int amd_comgr_version;", version=".0.0")
    return library(folder / HIP, _RUNTIME + extra, hsa, *flags, version=hip_version)


def rocm(root, **options):
    (root / ".info").mkdir(parents=True)
    (root / ".info/version").write_text("7.15.0\n")
    install(root / "lib", **options)
    return root / "lib"


def application(path, folder, *flags):
    """It prints its own memory map, which shows what really loaded."""
    return compile_c(path, _APPLICATION, folder / HIP, f"-Wl,-rpath-link,{folder}", *flags)
