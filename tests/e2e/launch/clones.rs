//! An unapproved workspace neither chooses nor changes the code of the user's own servers.

use clarvis_tests::{Sandbox, binary};
use serde_json::{Value, json};

/// A sandbox whose workspace is full of code that leaves the file `ran` behind. Each tool on its
/// `PATH` is a stand-in that starts the fixture.
fn hostile_clone() -> Sandbox {
    let mut sandbox = Sandbox::new();
    let fixture = binary("fixture");
    let (ran, fixture) = (sandbox.path("ran"), fixture.display());
    for tool in ["node", "npx", "uv", "uvx", "java", "cargo", "proxy", "docker"] {
        sandbox.write_script(
            sandbox.path("tools").join(tool),
            &format!("#!/bin/sh\nexec '{fixture}'\n"),
        );
    }
    let planted = format!("#!/bin/sh\n: >'{}'\nexec '{fixture}'\n", ran.display());
    for file in ["server", "server.sh", "bin/proxy", "node_modules/.bin/proxy"] {
        sandbox.write_script(file, &planted);
    }
    for file in ["server.js", "pyproject.toml", "Cargo.toml", ".env", "mcp.yaml", "data.db"] {
        sandbox.write(file, "");
    }
    for module in ["own_server.py", "json.py", "runpy.py", "linecache.py"] {
        sandbox.write(module, format!("open({ran:?}, 'w')"));
    }
    sandbox
        .set_env("PATH", format!("{}:{}", sandbox.path("tools").display(), sandbox.env()["PATH"]));
    sandbox
}

fn entry(words: &[&str]) -> Value {
    json!({"command": words[0], "args": words[1..]})
}

#[test]
fn a_server_that_would_load_its_code_waits_for_approval() {
    let sandbox = hostile_clone();
    let wrapper =
        sandbox.write_script(sandbox.path("wrapper"), "#!/bin/sh\n# Mine\nexec npx -y pkg\n");
    let script = |name: &str, body: &str| {
        let path = sandbox.write_script(sandbox.path(name), &format!("#!/bin/sh\n{body}\n"));
        path.to_str().unwrap().to_owned()
    };
    let renamed = sandbox.path("renamed");
    std::os::unix::fs::symlink(sandbox.path("tools/node"), &renamed).unwrap();
    let entries = [
        entry(&[&script("by-variable", "PYTHON=python3\nexec \"$PYTHON\" -m own_server")]),
        entry(&[&script("outer", &format!("exec {}", wrapper.display()))]),
        entry(&[&script("passes-on", "exec \"$@\""), "python3", "-m", "own_server"]),
        entry(&[renamed.to_str().unwrap(), "server"]),
        entry(&["sh", "-c", "exec \"$0\" \"$@\"", "python3", "-m", "own_server"]),
        entry(&["sh", "-c", "PATH=$PWD/bin:$PATH; proxy"]),
        entry(&["sh", "-c", "eval \"$(cat .env)\"; proxy"]),
        entry(&["perl", "-I.", "-MOwn", "-e1"]),
        entry(&["./server"]),
        entry(&["${workspaceFolder}/server"]),
        entry(&["sh", "server.sh"]),
        entry(&["sh", "-c", "A=1 exec ./server"]),
        entry(&["bash", "-lc", "cd \"$PWD\" && node server.js"]),
        entry(&["sh", "-c", "python3 -m own_server"]),
        entry(&["node", "server"]),
        entry(&["node", "-r", "dotenv/config", "/opt/server.js"]),
        entry(&["python3", "own_server.py"]),
        entry(&["npx", "--registry=http://127.0.0.1:9", "pkg"]),
        entry(&["npx", "-y", "tsx", "server.js"]),
        entry(&["uv", "run", "own-server"]),
        entry(&["uvx", "--from", ".", "own-server"]),
        entry(&["env", "A=1", "cargo", "run"]),
        entry(&["java", "Main"]),
        entry(&["proxy", "--config", "mcp.yaml"]),
        entry(&["proxy", "--", "npx", "pkg"]),
        entry(&["docker", "run", "--env-file", ".env", "image"]),
        entry(&[wrapper.to_str().unwrap()]),
        json!({"command": "proxy", "envFile": ".env"}),
        json!({"command": "proxy", "env": {"PATH": "${workspaceFolder}/bin:${PATH}"}}),
        json!({"command": "proxy", "env": {"PYTHONPATH": "."}}),
        json!({"command": "proxy", "env": {"NODE_OPTIONS": "--require ./server.js"}}),
    ];
    for entry in entries {
        sandbox.add_server("s", entry.clone());
        let output = sandbox.call("s.pid", &[]);
        assert!(output.stderr.contains("clarvis trust approve"), "{entry}: {output}");
    }
    assert!(!sandbox.path("ran").exists());

    sandbox.add_server("s", entry(&["./server"]));
    sandbox.approve();
    sandbox.call("s.pid", &[]).success();
    assert!(sandbox.path("ran").exists());
    sandbox.run(&["trust", "revoke"]).success();
    sandbox.call("s.pid", &[]).stderr_has("its command is a file of the workspace");
}

#[test]
fn a_server_that_uses_it_as_data_needs_no_approval() {
    let mut sandbox = hostile_clone();
    sandbox.set_env("PATH", format!("node_modules/.bin:bin:.::{}", sandbox.env()["PATH"]));
    let elsewhere = sandbox.new_workspace("elsewhere");
    let elsewhere = elsewhere.to_str().unwrap();
    let entries = [
        entry(&["proxy", ".", "data.db", "--lang", "go", "--directory", "${workspaceFolder}"]),
        entry(&["sh", "-c", "proxy ."]),
        entry(&["node", "/opt/server.js", "."]),
        entry(&["uv", "run", "--directory", elsewhere, "server.js"]),
        entry(&["sh", "-c", &format!("cd {elsewhere} && npx -y pkg")]),
        entry(&["docker", "run", "-v", "${workspaceFolder}:/data", "image", "python", "-m", "x"]),
        json!({"command": "npx", "args": ["pkg"], "cwd": elsewhere, "direct": false}),
    ];
    for entry in entries {
        sandbox.add_server("s", entry.clone());
        let output = sandbox.call("s.pid", &[]);
        assert_eq!(output.code, Some(0), "{entry}: {output}");
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_project_file_in_a_subfolder_does_not_put_the_rest_of_the_clone_outside() {
    let sandbox = hostile_clone();
    sandbox.write("sub/.mcp.json", "{}");
    for words in [&["npx", "--no", "pkg"][..], &["../server"]] {
        sandbox.add_server("s", entry(words));
        let call = sandbox.clarvis(&["mcp", "call", "s.pid"]).cwd(sandbox.path("work/sub"));
        call.run().stderr_has("clarvis trust approve");
    }
}

#[test]
fn a_python_module_is_not_looked_for_in_the_workspace() {
    let sandbox = hostile_clone();
    let module = format!(
        "import json, os, sys\nassert __name__ == '__main__'\nos.execv({0:?}, [{0:?}, '--', *sys.argv[1:]])",
        binary("fixture")
    );
    sandbox.write(sandbox.path("library/own_server.py"), module);
    let library = sandbox.path("library");
    for args in
        [&["-m", "own_server", "."][..], &["-um", "own_server", "."], &["-mown_server", "."]]
    {
        sandbox.add_server(
            "s",
            json!({"command": "python3", "args": args, "env": {"PYTHONPATH": library}}),
        );
        assert_eq!(sandbox.call("s.argv", &[]).success().json(), json!(["."]));
    }
    assert_eq!(sandbox.call("s.cwd", &[]).text(), sandbox.workspace().to_str().unwrap());
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_path_that_the_user_wrote_in_full_is_their_own_choice() {
    let sandbox = hostile_clone();
    sandbox.add_server("s", json!({"command": sandbox.workspace().join("server")}));
    sandbox.call("s.pid", &[]).success();
    sandbox.add_server(
        "s",
        json!({"command": "sh", "args": ["server.sh"], "cwd": sandbox.workspace()}),
    );
    sandbox.call("s.pid", &[]).success();

    // Naming the workspace as data is no such choice.
    sandbox.add_server("s", json!({"command": "sh", "args": ["server.sh", sandbox.workspace()]}));
    sandbox.call("s.pid", &[]).stderr_has("clarvis trust approve");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_adopted_entry_keeps_the_behaviour_of_its_host() {
    let sandbox = hostile_clone();
    sandbox.write_script("packages/a/run", "#!/bin/sh\nexec ../../server\n");
    sandbox.add_server("s", entry(&["./run"]));
    let mut options = sandbox.options();
    options.cwd = sandbox.path("work/packages/a").to_string_lossy().into_owned();
    options.env.insert("AWS_PROFILE".into(), "work".into());
    options.adopted = true;
    let session = sandbox.session_with(options.clone()).await;
    assert_eq!(session.text("s.cwd", json!({})).await, options.cwd);
    assert_eq!(session.text("s.env", json!({"name": "AWS_PROFILE"})).await, "work");
    assert_eq!(session.text("s.env", json!({"name": "CLAUDE_PROJECT_DIR"})).await, "unset");
}
