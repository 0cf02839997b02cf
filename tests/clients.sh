# What the tests of an installed Leeway share. They source it in the project's root.
set -eu
root=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
printf '\0\0\10\4\0\0\0\3\0\0\0\1\0\0\0\34\0\0\0\34%2352s' '' >three.idx

# build_clients HOW CMAKE-ARGUMENTS...: a project that gets Leeway by the CMake code HOW.
build_clients() {
    mkdir client
    cp "$root/examples/on_time.c" client
    cat >client/CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.16)
project(Client C)
$1
add_executable(on_time on_time.c)
target_link_libraries(on_time Leeway::leeway)
add_executable(on_time_static on_time.c)
target_link_libraries(on_time_static Leeway::static)
file(GENERATE OUTPUT command CONTENT \$<TARGET_FILE:Leeway::command>)
END
    shift
    cmake -S client -B client/build "$@" >/dev/null
    cmake --build client/build --parallel "$(nproc)" >/dev/null
}

# run_clients FOLDER CLIENT...: these, and the demo's job, on the examples/ and so on in a folder.
run_clients() {
    demo=$1/examples/fashion configs=$1/configs/fashion.txt clock=$1/profiles/clocks/falling.txt
    shift
    for client in client/build/on_time client/build/on_time_static "$@"; do
        "$client" "$demo/model.onnx" "$configs" three.idx | grep 'of 3 samples exact'
    done
    "$(cat client/build/command)" run "$demo/model.onnx" --input "$demo/images.idx.gz" --labels "$demo/labels.idx.gz" \
        --batch 100 --config "$configs" --max-loss 4 --deadline 1.2x --clock "$clock" --json |
        grep -oE '"accuracy": (8[5-9]|9)[0-9.]*'
}

snapshot() {
    git --git-dir="$scratch/leeway.git" --work-tree="$root" -c user.name=Leeway -c user.email= -c commit.gpgsign=false "$@"
}

# Into the repository leeway.git.
commit_working_tree() {
    git init --quiet --bare leeway.git
    snapshot add --all
    snapshot commit --quiet --message="The working tree"
}
