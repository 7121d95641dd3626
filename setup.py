import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
EXTRAS = {
    "demo": ["aclsum>=0.1.2"],
    "bert-score": ["bert-score>=0.3.13"],
    "ctranslate2": ["ctranslate2>=4.9,<5"],
    "api": ["openai>=3"],
    "gguf": ["gguf>=0.17", "openai>=3"],
    "serve": ["starlette>=1", "uvicorn>=0.30"],
    "datasets": ["datasets>=4"],
    "documents": ["python-docx>=1.1", "pypdf>=6"],
    "gpu": ["tensorflow[and-cuda]; platform_system == 'Linux'"],
    "mlflow": ["mlflow-skinny>=3", "sqlalchemy>=2", "alembic"],
}
EXTRAS["test"] = [
    *EXTRAS["demo"],
    *EXTRAS["ctranslate2"],
    *EXTRAS["serve"],
    *EXTRAS["gguf"],
    *EXTRAS["datasets"],
    *EXTRAS["documents"],
    *EXTRAS["mlflow"],
    *(
        "pytest",
        "pytest-xdist",
        "hypothesis",
        "pandas",
        "openpyxl",
        "xlwt",
        "nbclient",
        "ipykernel",
        "psutil",
    ),
]
EXTRAS["dev"] = [*EXTRAS["test"], "ruff", "mypy", "import-linter", "peft"]
EXTRAS["benchmarks"] = [
    *EXTRAS["demo"],
    *EXTRAS["bert-score"],
    *EXTRAS["ctranslate2"],
    *EXTRAS["serve"],
    "accelerate",
    "peft",
    "psutil",
]

setup(
    name="tf-summarizer",
    version=re.findall(r'__version__ = "(.+)"', (HERE / "tf_summarizer/_version.py").read_text())[0],
    description="Train, score and run text summarizers on TensorFlow and Keras 3",
    long_description=(HERE / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.11",
    # The shipped configs stay at the top level, and are installed inside the package.
    packages=[
        *find_packages(include=["tf_summarizer*"]),
        "tf_summarizer.configs",
        "tf_summarizer.configs.paper",
    ],
    package_dir={"tf_summarizer.configs": "configs"},
    package_data={"tf_summarizer": ["py.typed"]},
    install_requires=[
        "tensorflow>=2.21",
        "tensorflow-text>=2.21; platform_system != 'Windows'",
        "keras>=3.13",
        "tensorboard",
        "transformers>=5",
        "tokenizers<1",
        "sentencepiece",
        "jinja2",
        "huggingface-hub",
        "safetensors",
        "rouge-score>=0.1.2",
        "sacrebleu>=2.4",
        "sentencex>=1",
        "PyStemmer>=3",
        "regex",
        "text2num>=3",
        "tqdm",
        "numpy",
        "scikit-learn",
        "ml-dtypes",
        "matplotlib",
        "filelock",
        "wrapt",
        "pyarrow",
        "python-calamine",
        "XlsxWriter>=3.2",
        "chardet>=7.8",
        "xopen>=2.1",
        "google-crc32c",
        "protobuf",
    ],
    extras_require=EXTRAS,
    entry_points={"console_scripts": ["tf-summarizer = tf_summarizer.__main__:main"]},
)
