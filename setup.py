import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).parent))
import native_build


class NinjaBuild(build_ext):
    def build_extension(self, ext: Extension) -> None:
        module = native_build.build_package(
            native_build.DEVELOPMENT_FOLDER if self.editable_mode else Path(self.build_temp)
        )
        native_build.install(module, Path(self.get_ext_fullpath(ext.name)))


setup(ext_modules=[Extension("fastfair._C", sources=[])], cmdclass={"build_ext": NinjaBuild})
