# This repository is its own tap, through the link HomebrewFormula, and the formula builds the tap's main branch.
class Oxpen < Formula
  desc "Run a coding agent unattended, in a sandbox"
  license "Apache-2.0"
  head "file://#{File.expand_path("../..", File.realpath(__dir__))}", using: :git, branch: "main"

  depends_on "go" => :build
  depends_on :macos

  on_macos do
    depends_on macos: :ventura
  end

  def install
    system "packaging/macos/install.sh", "--prefix", prefix, "--no-doctor"
    generate_completions_from_executable(bin/"oxpen", "completion")
    (man1/"oxpen.1").write Utils.safe_popen_read("go", "run", "-trimpath", "./packaging/manual")
    doc.install "docs"
    pkgshare.install_symlink doc/"docs/policy.schema.json"
  end

  def caveats
    "Run `oxpen doctor` once. It downloads a kernel and an image, and boots a VM to check them."
  end

  test do
    assert_match %r{^oxpen \S+ darwin/}, shell_output("#{bin}/oxpen version")
    assert_match "com.apple.security.virtualization", shell_output("codesign --display --entitlements - #{bin}/oxpen")
  end
end
