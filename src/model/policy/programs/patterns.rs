//! The commands whose class their words alone decide.

use super::listed;
use super::options::has_flag;
use crate::model::policy::Class::{self, Destructive, Network, Process, Publish, Read, Secret, Write};

/// The commands whose class differs from their program's. A pattern is a program, then words that must follow one
/// another among its arguments, then flags after `+`, of which any one will do.
/// The first pattern that matches decides, and gives the call its kind.
const SPECIAL: &[(Class, &[&str])] = &[
    (
        Secret,
        &[
            "git credential",
            "gh auth token",
            "gh auth status +--show-token +-t",
            "secret-tool lookup",
            "secret-tool search",
            "pass",
            "gopass",
            "gpg +--export-secret-keys +--export-secret-subkeys",
            "aws configure get",
            "aws configure export-credentials",
            "aws secretsmanager get-secret-value",
            "gcloud auth print-access-token",
            "az account get-access-token",
            "kubectl get secret",
            "kubectl get secrets",
            "vault read",
            "vault kv get",
            "op read",
            "op item get",
        ],
    ),
    (
        Process,
        &[
            "git push +--dry-run +-n",
            "git clean +--dry-run +-n",
            "npm publish +--dry-run",
            "pnpm publish +--dry-run",
            "cargo publish +--dry-run",
            "jj git push +--dry-run",
            "semantic-release +--dry-run +-d +--help +--version",
            "release-it +--dry-run +-d +--help +--version",
        ],
    ),
    (
        Destructive,
        &[
            "git push +--force +-f",
            "git push +--force-with-lease",
            "git push +--delete +-d",
            "git push +--mirror",
            "git push +--prune",
            "git reset +--hard",
            "git clean +--force +-f",
            "git checkout +--force +-f",
            "git switch +--discard-changes +--force +-f",
            "git branch +-D",
            "git branch +--force +-f",
            "git stash drop",
            "git stash clear",
            "git filter-branch",
            "git filter-repo",
            "git reflog expire",
            "git reflog delete",
            "git update-ref +-d",
            "git gc +--prune",
            "git prune",
            "git worktree remove +--force +-f",
            "gh repo delete",
            "gh release delete",
            "gh issue delete",
            "npm unpublish",
            "cargo yank",
            "docker system prune",
            "docker volume rm",
            "docker volume prune",
            "kubectl delete",
            "helm uninstall",
            "terraform destroy",
            "tofu destroy",
            "pulumi destroy",
            "aws s3 rm",
            "aws s3 rb",
            "crontab +-r",
            "jj git push +--deleted",
            "prisma migrate reset",
            "prisma db push +--force-reset +--accept-data-loss",
            "supabase db reset +--linked",
            "vercel remove",
            "vercel rm",
            "cdk destroy",
            "serverless remove",
        ],
    ),
    (
        Publish,
        &[
            "git push",
            "git send-email",
            "git subtree push",
            "git lfs push",
            "gh pr merge",
            "gh pr create",
            "gh pr close",
            "gh pr comment",
            "gh pr review",
            "gh pr edit",
            "gh issue create",
            "gh issue close",
            "gh issue comment",
            "gh issue edit",
            "gh release create",
            "gh release upload",
            "gh repo create",
            "gh repo edit",
            "gh gist create",
            "gh workflow run",
            "gh secret set",
            "gh api +--method +-X +--field +-f +-F +--raw-field +--input",
            "glab mr merge",
            "glab mr create",
            "npm publish",
            "pnpm publish",
            "yarn publish",
            "yarn npm publish",
            "bun publish",
            "cargo publish",
            "uv publish",
            "poetry publish",
            "hatch publish",
            "flit publish",
            "twine upload",
            "gem push",
            "dotnet nuget push",
            "mvn deploy",
            "gradle publish",
            "gradlew publish",
            "docker push",
            "docker image push",
            "docker compose push",
            "docker build +--push",
            "podman push",
            "docker buildx build +--push",
            "helm push",
            "helm install",
            "helm upgrade",
            "kubectl apply",
            "terraform apply",
            "tofu apply",
            "pulumi up",
            "fly deploy",
            "vercel deploy",
            "netlify deploy",
            "wrangler deploy",
            "firebase deploy",
            "flyctl deploy",
            "wrangler publish",
            "wrangler pages deploy",
            "vercel promote",
            "serverless deploy",
            "cdk deploy",
            "sam deploy",
            "supabase db push",
            "changeset publish",
            "lerna publish",
            "semantic-release",
            "release-it",
            "gh-pages",
            "jj git push",
            "hg push",
            "sl push",
            "svn commit",
            "git svn dcommit",
        ],
    ),
    (Write, &["git diff +--output", "git log +--output", "git show +--output", "sort +-o +--output"]),
    (Process, &["rg +--pre", "git grep +-O +--open-files-in-pager"]),
    (
        Read,
        &[
            "git status",
            "git diff",
            "git log",
            "git show",
            "git blame",
            "git grep",
            "git rev-parse",
            "git rev-list",
            "git ls-files",
            "git ls-tree",
            "git describe",
            "git shortlog",
            "git cat-file",
            "git merge-base",
            "git stash list",
            "git worktree list",
            "git config +--get +--list",
            "git branch +--show-current +--list",
        ],
    ),
    (
        Network,
        &[
            "git fetch",
            "git pull",
            "git clone",
            "git ls-remote",
            "npm install",
            "npm ci",
            "pnpm install",
            "yarn install",
            "pip install",
            "pip3 install",
            "uv sync",
            "uv add",
            "uv pip install",
            "cargo fetch",
            "cargo install",
            "cargo update",
            "go get",
            "docker pull",
        ],
    ),
];

/// Returns the class and the kind from the first pattern in `SPECIAL` that matches.
pub(super) fn class_by_pattern(program: &str, args: &[String], operands: &[&str]) -> Option<(Class, String)> {
    let mut operands = operands.to_vec();
    if program == "kubectl" {
        // kubectl takes `secret/name` for `secret name`.
        for operand in &mut operands {
            *operand = operand.split('/').next().unwrap_or(operand);
        }
    }
    for (class, patterns) in SPECIAL {
        if let Some(kind) = patterns.iter().find_map(|pattern| kind_if_matching(pattern, program, args, &operands)) {
            return Some((*class, kind));
        }
    }
    None
}

fn kind_if_matching(pattern: &str, program: &str, args: &[String], operands: &[&str]) -> Option<String> {
    let rest = pattern.strip_prefix(program).filter(|rest| rest.is_empty() || rest.starts_with(' '))?;
    let mut parts = rest.split(" +");
    let words: Vec<&str> = parts.next()?.split_whitespace().collect();
    let flags: Vec<&str> = parts.collect();

    // These programs take their options anywhere, or several goals, so the words need not come first.
    let is_anywhere = listed("aws az gcloud gradle gradlew helm kubectl mvn", program)
        || (program == "yarn" && operands.first() == Some(&"workspace"));
    let last_start = if is_anywhere { operands.len() } else { 0 };
    let has_words = (0..=last_start).any(|start| operands[start..].starts_with(&words));
    // git takes any start of a long flag for the whole of it.
    let is_abbreviated = |flag: &str| {
        program == "git" && args.iter().any(|arg| arg.len() > 3 && arg != "--force" && flag.starts_with(arg.as_str()))
    };
    let has_any_flag = flags.is_empty() || flags.iter().any(|flag| has_flag(args, flag) || is_abbreviated(flag));
    if !has_words || !has_any_flag {
        return None;
    }
    let mut kind = vec![program];
    kind.extend(words);
    kind.extend(flags.first());
    Some(kind.join(" "))
}
